//! What is kept of a process's output, however much it prints.

use std::{io::BufRead, mem};

use memchr::memmem::find;
use stacks::parse::go::DEATHS as GO_DEATHS;

use super::Stream;

const TAIL_BYTES: usize = 128 << 10;
/// The rest of a longer line is dropped.
const LINE_BYTES: usize = 1 << 20;
/// Room for a few hundred thousand goroutines.
const CAPTURE_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Output {
    out: Tail,
    err: Tail,
    /// Stderr from the latest of [`GO_DEATHS`] on.
    death: Vec<u8>,
    /// All of stderr, while someone wants it.
    capture: Option<Vec<u8>>,
}

impl Output {
    pub fn add(&mut self, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Out {
            return self.out.add(bytes);
        }
        self.err.add(bytes);
        if let Some(capture) = &mut self.capture {
            return extend_up_to(capture, bytes, CAPTURE_BYTES);
        }
        if !self.death.is_empty() && self.death.len() < TAIL_BYTES {
            extend_up_to(&mut self.death, bytes, TAIL_BYTES);
        } else if let Some(start) = GO_DEATHS.iter().filter_map(|words| find(bytes, words.as_bytes())).min() {
            self.death = bytes[start..].to_vec();
        }
    }

    pub fn tail(&self, stream: Stream) -> String {
        match stream {
            Stream::Out => self.out.text(),
            Stream::Err => self.err.text(),
        }
    }

    /// The tail of stderr, after the beginning of a Go crash report that is still being printed.
    pub fn last_errors(&self) -> String {
        let tail = self.err.text();
        let is_cut_off = self.death.len() >= TAIL_BYTES && tail.contains("\ngoroutine ");
        if is_cut_off { format!("{}\n…\n{tail}", String::from_utf8_lossy(&self.death)) } else { tail }
    }

    pub fn start_capture(&mut self) {
        self.capture = Some(Vec::new());
    }

    pub fn captured(&self) -> Option<&[u8]> {
        self.capture.as_deref()
    }

    pub fn end_capture(&mut self) -> Vec<u8> {
        self.capture.take().unwrap_or_default()
    }
}

#[derive(Default)]
struct Tail(Vec<u8>);

impl Tail {
    fn add(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 8 * TAIL_BYTES {
            self.0.drain(..self.0.len() - 2 * TAIL_BYTES);
        }
    }

    fn text(&self) -> String {
        let cut = self.0.len().saturating_sub(TAIL_BYTES);
        let text = String::from_utf8_lossy(&self.0[cut..]);
        // Half a line may begin with half a secret, which masking would not recognise.
        let whole_lines = text.split_once('\n').filter(|(_, rest)| cut > 0 && !rest.is_empty());
        whole_lines.map_or(&*text, |(_, rest)| rest).to_owned()
    }
}

/// Cuts a stream into lines of bounded length.
#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    /// The line was too long, and its beginning has been passed on.
    overlong: bool,
}

impl Lines {
    pub fn add(&mut self, mut bytes: &[u8], mut each: impl FnMut(&str)) {
        while !bytes.is_empty() {
            _ = bytes.read_until(b'\n', &mut self.line);
            let is_whole = self.line.ends_with(b"\n");
            if self.overlong {
                self.line.clear();
            } else if is_whole || self.line.len() >= LINE_BYTES {
                self.finish(&mut each);
            } else {
                return;
            }
            self.overlong = !is_whole;
        }
    }

    /// Passes on what there is of a last line.
    pub fn finish(&mut self, mut each: impl FnMut(&str)) {
        if !self.line.is_empty() {
            each(String::from_utf8_lossy(&mem::take(&mut self.line)).trim_end_matches(['\n', '\r']));
        }
    }
}

fn extend_up_to(kept: &mut Vec<u8>, bytes: &[u8], most: usize) {
    kept.extend_from_slice(&bytes[..bytes.len().min(most.saturating_sub(kept.len()))]);
}
