//! Finds the entries in a log, one at a time, however the file was saved and wherever it was cut.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;
use model::{Error, units};

use super::entry::{Entry, Nesting};
use crate::rpc;

/// Every kind of file shows what it is within this many bytes.
const HEAD_BYTES: u64 = 64 << 10;
const BUFFER_BYTES: usize = 256 << 10;
/// How Pulumi begins each entry.
const OPENING: &str = "{\"method\":\"/";
/// How many openings in a damaged line are tried, so that a hostile one costs linear time.
const MOST_RESCUES: usize = 8;

/// What could not be read.
#[derive(Debug, Default, PartialEq)]
pub struct Damage {
    skipped: u64,
    /// The line of the first that was skipped, and why.
    first: Option<(u64, String)>,
    /// The log ends in the middle of an entry.
    pub cut_off: bool,
}

impl Damage {
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let skipped = self.first.as_ref().map(|(line, cause)| {
            format!("skipped {} of the log, first line {line}: {cause}", units::counted(self.skipped, "damaged line"))
        });
        skipped.into_iter().chain(self.cut_off.then(|| "the log's last entry is cut off, and was left out".into()))
    }

    fn skip(&mut self, line: u64, cause: &str) {
        self.skipped += 1;
        self.first.get_or_insert_with(|| (line, cause.into()));
    }
}

/// Visits each entry of a file. It is an error if there is none.
pub fn read(path: &Path, mut visit: impl FnMut(Entry)) -> Result<Damage, Error> {
    let mut entries = 0u64;
    let counted = &mut |entry: Entry| {
        entries += 1;
        visit(entry);
    };
    let damage = File::open(path).and_then(|file| read_from(file, counted));
    let damage = damage.map_err(|error| Error::BadInput(format!("cannot read {}: {error}", path.display())))?;
    let cause = match &damage.first {
        _ if entries > 0 => return Ok(damage),
        _ if path.is_file() && is_stack_export(path) => {
            let advice = "To start from it, use `state` in a scenario. `pulumi-stress import` writes one";
            return Err(Error::BadInput(format!("{} is a stack export, not a gRPC log. {advice}", path.display())));
        }
        Some((line, cause)) => format!("line {line}: {cause}"),
        None if damage.cut_off => "its only entry is cut off".into(),
        None => "it has no entries".into(),
    };
    let (path, variable) = (path.display(), rpc::log::VARIABLE);
    Err(Error::BadInput(format!("{path} is not a gRPC log: {cause}\nMake one with `{variable}=grpc.log pulumi up`")))
}

/// The start of a file, which may be gzipped, without spaces or what UTF-16 adds to ASCII.
pub fn head(path: &Path) -> String {
    let read = |source: &mut dyn Read| {
        let mut head = Vec::new();
        // What could be read is all there is to go by.
        let _ = source.take(HEAD_BYTES).read_to_end(&mut head);
        head
    };
    let head = File::open(path).map(|mut file| read(&mut file)).unwrap_or_default();
    let unpacked = head.starts_with(&[0x1f, 0x8b]).then(|| read(&mut MultiGzDecoder::new(&head[..])));
    String::from_utf8_lossy(&unpacked.unwrap_or(head)).replace([' ', '\t', '\r', '\0', '\u{feff}', '\u{fffd}'], "")
}

/// Judges by the keys that a state has at its start.
pub fn is_stack_export(path: &Path) -> bool {
    let head: String = head(path).chars().take(512).collect();
    !head.contains("\"method\"")
        && ["\"deployment\"", "\"checkpoint\"", "\"manifest\""].iter().any(|key| head.contains(key))
}

fn read_from(source: impl Read, visit: &mut dyn FnMut(Entry)) -> io::Result<Damage> {
    let mut source = BufReader::with_capacity(BUFFER_BYTES, source);
    let mut source: Box<dyn BufRead> = match source.fill_buf()? {
        [0x1f, 0x8b, ..] => {
            Box::new(BufReader::with_capacity(BUFFER_BYTES, AsFarAsItGoes(MultiGzDecoder::new(source))))
        }
        _ => Box::new(source),
    };
    match source.fill_buf()? {
        [0xef, 0xbb, 0xbf, ..] => source.consume(3),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{' | b'[', 0, ..] | [0, b'{' | b'[', ..] => {
            return Err(io::Error::other("it is UTF-16; save it as UTF-8"));
        }
        _ => {}
    }
    let head = source.fill_buf()?.trim_ascii_start();
    let is_array = matches!(head.strip_prefix(b"[").map(<[u8]>::trim_ascii_start), Some([b'{' | b']', ..]));
    if is_array || head.starts_with(b"{\n") || head.starts_with(b"{\r") {
        return read_objects(source, visit);
    }
    let mut lines = Lines::default();
    lines.read(&mut source, visit)?;
    Ok(lines.finish(visit))
}

/// A compressed file that was cut off ends there.
struct AsFarAsItGoes<R>(R);

impl<R: Read> Read for AsFarAsItGoes<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) })
    }
}

/// Reads a log of one entry a line, which may still be growing.
#[derive(Default)]
pub struct Lines {
    /// What there is so far of the next line.
    line: Vec<u8>,
    number: u64,
    damage: Damage,
}

impl Lines {
    /// Visits the entries of all complete lines.
    pub fn read(&mut self, source: &mut dyn BufRead, visit: &mut dyn FnMut(Entry)) -> io::Result<()> {
        while source.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            self.parse_line(visit);
        }
        Ok(())
    }

    pub fn finish(mut self, visit: &mut dyn FnMut(Entry)) -> Damage {
        if !self.line.trim_ascii().is_empty() {
            self.parse_line(visit);
        }
        self.damage
    }

    fn parse_line(&mut self, visit: &mut dyn FnMut(Entry)) {
        self.number += 1;
        let text = String::from_utf8_lossy(&self.line);
        let text = text.trim().trim_start_matches('\u{feff}');
        if !text.is_empty() && self.damage.cut_off {
            self.damage.cut_off = false;
            self.damage.skip(self.number - 1, "it is cut off");
        }
        if let Err((at, error)) = parse(text, visit) {
            // A killed CLI leaves half a line, to which the next one appends.
            let mut openings = text.match_indices(OPENING).filter(|(start, _)| *start > at).take(MOST_RESCUES);
            let is_rescued = openings.any(|(start, _)| parse(&text[start..], visit).is_ok());
            match () {
                () if is_rescued && !text.starts_with('{') => {}
                () if is_rescued => self.damage.skip(self.number, "it is cut off"),
                () if error.is_eof() => self.damage.cut_off = true,
                () => self.damage.skip(self.number, cause(&error)),
            }
        }
        self.line.clear();
    }
}

/// An error comes with the offset of the entry that has it.
fn parse(text: &str, visit: &mut dyn FnMut(Entry)) -> Result<(), (usize, serde_json::Error)> {
    let mut entries = serde_json::Deserializer::from_str(text).into_iter::<Entry>();
    while let Some(entry) = entries.next() {
        let is_a_call = |entry: &Entry| entry.path.contains('/');
        match entry {
            Ok(entry) if is_a_call(&entry) => visit(entry),
            Ok(_) => return Err((entries.byte_offset(), serde::de::Error::custom("no method"))),
            Err(error) => return Err((entries.byte_offset(), error)),
        }
    }
    Ok(())
}

/// The parser's own message may quote a secret.
fn cause(error: &serde_json::Error) -> &'static str {
    if error.is_data() { "it is JSON, but not a call with a `method`" } else { "it is not JSON" }
}

/// Reads entries that span lines, in an array or one after another.
fn read_objects(mut source: Box<dyn BufRead + '_>, visit: &mut dyn FnMut(Entry)) -> io::Result<Damage> {
    let (mut damage, mut object, mut nesting) = (Damage::default(), Vec::new(), Nesting::default());
    let (mut line, mut first_line) = (1, 1);
    loop {
        let buffer = source.fill_buf()?;
        if buffer.is_empty() {
            return Ok(Damage { cut_off: !object.is_empty(), ..damage });
        }
        for &byte in buffer {
            line += u64::from(byte == b'\n');
            if object.is_empty() {
                first_line = line;
                if byte != b'{' {
                    continue;
                }
            }
            object.push(byte);
            if nesting.after(byte) == 0 {
                if let Err((_, error)) = parse(&String::from_utf8_lossy(&object), visit) {
                    damage.skip(first_line, cause(&error));
                }
                object.clear();
            }
        }
        let length = buffer.len();
        source.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn entries() -> impl Strategy<Value = Vec<Value>> {
        let text = || r#"[a-z{}\[\]",:\\\né€]{0,12}"#;
        let leaf = prop_oneof![text().prop_map(Value::from), any::<i32>().prop_map(Value::from), Just(Value::Null)];
        let tree = leaf.prop_recursive(4, 16, 3, move |inner| {
            let fields =
                vec((text(), inner.clone()), 0..3).prop_map(|fields| Value::Object(fields.into_iter().collect()));
            prop_oneof![vec(inner, 0..3).prop_map(Value::from), fields]
        });
        vec(tree.prop_map(|tree| json!({"method": "/p.S/M", "request": {"news": tree}})), 1..6)
    }

    fn lines(entries: &[Value]) -> String {
        entries.iter().map(|entry| format!("{entry}\n")).collect()
    }

    fn requests(bytes: &[u8]) -> (Vec<Value>, Damage) {
        let mut found = Vec::new();
        let damage = read_from(bytes, &mut |entry| found.push(entry.request_tree())).unwrap();
        (found, damage)
    }

    fn expected(entries: &[Value]) -> Vec<Value> {
        entries.iter().map(|entry| entry["request"].clone()).collect()
    }

    #[test]
    fn a_compressed_log_is_read_as_far_as_it_goes() {
        let entries = Vec::from_iter((0..99).map(|n| json!({"method": "/p.S/M", "request": {"news": n}})));
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(lines(&entries).as_bytes(), flate2::Compression::none())
            .read_to_end(&mut packed)
            .unwrap();
        let (found, damage) = requests(&packed[..packed.len() - 30]);
        assert_eq!((found, damage.cut_off), (expected(&entries[..98]), true));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 128,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_layout_gives_the_same_entries(entries in entries()) {
            let array = Value::from(entries.clone());
            let layouts = [
                lines(&entries),
                format!("\u{feff}{}", lines(&entries).replace('\n', "\r\n\r\n")),
                entries.iter().map(|entry| format!("12:00:01 {entry}\n")).collect(),
                entries.iter().map(|entry| format!("{entry:#}\n")).collect(),
                format!("{array}"),
                format!("{array:#}"),
            ];
            for layout in layouts {
                prop_assert_eq!(requests(layout.as_bytes()), (expected(&entries), Damage::default()));
            }
        }

        #[test]
        fn a_cut_loses_only_the_entry_that_it_hits(entries in entries(), cut: prop::sample::Index) {
            let whole = lines(&entries).into_bytes();
            let cut = cut.index(whole.len());
            let complete = whole[..=cut].iter().filter(|byte| **byte == b'\n').count();
            let (found, damage) = requests(&whole[..cut]);
            prop_assert_eq!(found, expected(&entries[..complete]));
            prop_assert_eq!(damage.cut_off, cut > 0 && whole[cut - 1] != b'\n' && whole[cut] != b'\n');

            let (found, _) = requests(&[&whole[..cut], &whole].concat());
            prop_assert_eq!(found, [expected(&entries[..complete]), expected(&entries)].concat());
        }

        #[test]
        fn a_growing_log_reads_like_a_finished_one(entries in entries(), step in 1..40usize) {
            let (mut reader, mut found) = (Lines::default(), Vec::new());
            for mut piece in lines(&entries).as_bytes().chunks(step) {
                reader.read(&mut piece, &mut |entry| found.push(entry.request_tree())).unwrap();
            }
            prop_assert_eq!(found, expected(&entries));
        }

        #[test]
        fn a_line_of_noise_costs_no_entry(entries in entries(), noise in vec(any::<u8>(), 0..60)) {
            let log = [lines(&entries).as_bytes(), &noise, b"\n", lines(&entries).as_bytes()].concat();
            prop_assert_eq!(requests(&log).0, [expected(&entries), expected(&entries)].concat());
        }
    }
}
