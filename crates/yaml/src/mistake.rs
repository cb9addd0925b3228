//! Mistakes in a file, each shown at its place.

use std::{ops::Range, sync::Arc};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use indexmap::IndexMap;
use model::{Error, text, units};
use secrets::MASK;

use super::{Source, Span};

/// More than a person reads before fixing the first few.
const MOST_SHOWN: usize = 50;
/// Of a longer line, such as minified JSON, only this many characters around the mistake are shown.
const WIDEST_LINE: usize = 160;

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub at: Span,
    pub message: String,
    pub help: Option<String>,
}

impl Mistake {
    pub fn new(at: Span, message: impl Into<String>) -> Self {
        Self { at, message: message.into(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// `word` is none of `known`. The help names the one that was probably meant, or else the first few.
    pub fn unknown<'a>(at: Span, what: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        // Bounded, so that many mistakes among many names do not take quadratic time.
        let known: Vec<_> = known.into_iter().take(2_000).collect();
        let mistake = Self::new(at, format!("unknown {what} `{}`", text::clipped(word, 60)));
        match closest(word, known.iter().copied()) {
            Some(meant) => mistake.help(format!("did you mean `{meant}`?")),
            None if (1..=24).contains(&known.len()) => mistake.help(format!("expected one of: {}", known.join(", "))),
            None => mistake,
        }
    }

    /// As `file:line:column: message`.
    pub fn in_one_line(&self, origin: &str) -> String {
        let help = self.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        format!("{origin}:{}:{}: {}{help}", self.at.line, self.at.column, self.message)
    }

    /// `secrets` are the parts of the source that must not be quoted.
    fn render(&self, source: &Source, secrets: &[Range<usize>]) -> String {
        let Span { line, column, .. } = self.at;
        let Quote { text: whole, before, length, secret } = Quote::of(&source.text, self.at, secrets);
        let skipped = if before < WIDEST_LINE * 3 / 4 { 0 } else { before - WIDEST_LINE / 4 };
        let shown: String = whole.chars().skip(skipped).take(WIDEST_LINE).collect();
        let offset = |chars: usize| shown.char_indices().nth(chars - skipped).map_or(shown.len(), |(at, _)| at);
        let underline = AnnotationKind::Primary.span(offset(before)..offset(before + length.max(1)));
        let title = format!("{}:{line}:{column}: {}", source.origin, without_parts_of(secret, &self.message));
        let snippet = Snippet::source(&shown).line_start(line as usize).annotation(underline);
        let help = self.help.as_ref().map(|help| Level::HELP.message(without_parts_of(secret, help)));
        let report = Level::ERROR.primary_title(title).element(snippet).elements(help);
        Renderer::plain().term_width(WIDEST_LINE + 20).render(&[report])
    }
}

/// The line of a mistake, with its secrets masked.
struct Quote<'a> {
    text: String,
    /// The characters before the mistake, and in it.
    before: usize,
    length: usize,
    /// The secret that the mistake is in, or else empty.
    secret: &'a str,
}

impl<'a> Quote<'a> {
    fn of(source: &'a str, at: Span, secrets: &[Range<usize>]) -> Self {
        let start = source.split_inclusive('\n').take((at.line as usize).saturating_sub(1)).map(str::len).sum();
        let line = source[start..].lines().next().unwrap_or_default();
        let offset = |chars: u32| start + line.char_indices().nth(chars as usize).map_or(line.len(), |(at, _)| at);
        let [from, to] = [0, at.length].map(|length| offset(at.column.saturating_sub(1).saturating_add(length)));
        let masked_up_to = |end: usize| {
            let (mut text, mut done) = (String::new(), end.min(start + line.len() - line.trim_start().len()));
            text += &source[start..done];
            for secret in secrets.iter().filter(|secret| secret.end > start && secret.start < end) {
                text += source.get(done..secret.start).unwrap_or_default();
                text += if done < end { MASK } else { "" };
                done = secret.end;
            }
            text + source.get(done..end).unwrap_or_default()
        };
        let secret = secrets.iter().find(|secret| secret.contains(&from));
        let [before, end] =
            [secret.map_or(from, |secret| secret.start.max(start)), to].map(|end| masked_up_to(end).chars().count());
        let secret = secret.map_or("", |secret| &source[secret.clone()]);
        Self { text: masked_up_to(start + line.len()), before, length: end.saturating_sub(before), secret }
    }
}

/// A message without the parts of `secret` that it quotes. The names of functions and variables in a secret are none.
fn without_parts_of(secret: &str, message: &str) -> String {
    let is_part = |quoted: &str| {
        let quoted = quoted.trim_end_matches('…');
        !quoted.is_empty()
            && secret.contains(quoted)
            && !quoted.starts_with("fn::")
            && !secret.contains(&format!("${{{quoted}"))
    };
    let parts = message.split('`').enumerate().map(|(at, part)| if at % 2 == 1 && is_part(part) { MASK } else { part });
    Vec::from_iter(parts).join("`")
}

/// Which of `known` is a typo away from `word`.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let folded = |text: &str| text::clipped(text, 60).to_lowercase().replace(['_', '-'], "");
    let word = folded(word);
    let distances = known.into_iter().map(|other| (strsim::osa_distance(&word, &folded(other)), other));
    distances
        .filter(|(distance, _)| *distance <= (word.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|x| x.1)
}

/// Mistakes in any number of files, each noted once.
#[derive(Debug, Default)]
pub struct Mistakes {
    files: IndexMap<String, (Arc<Source>, Vec<Mistake>)>,
    noted: usize,
    left_out: bool,
}

impl Mistakes {
    pub fn add(&mut self, source: &Arc<Source>, mistake: Mistake) {
        let (_, known) = self.files.entry(source.origin.clone()).or_insert_with(|| (source.clone(), Vec::new()));
        if known.contains(&mistake) {
            return;
        }
        if self.noted < MOST_SHOWN {
            known.push(mistake);
            self.noted += 1;
        } else {
            self.left_out = true;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.noted == 0
    }

    /// Further mistakes will not be shown, so work to describe them is wasted.
    pub fn is_full(&self) -> bool {
        self.left_out
    }

    pub fn one(source: &Arc<Source>, mistake: Mistake) -> Error {
        let mut mistakes = Self::default();
        mistakes.add(source, mistake);
        mistakes.into_error()
    }

    pub fn into_error(self) -> Error {
        let mut parts = Vec::new();
        for (source, mut mistakes) in self.files.into_values() {
            mistakes.sort_by_key(|mistake| mistake.at);
            let secrets = secrets::quoted::in_yaml(&source.text);
            parts.extend(mistakes.iter().map(|mistake| mistake.render(&source, &secrets)));
        }
        if self.left_out {
            parts.push(format!("There are more than these {}.", units::counted(MOST_SHOWN as u64, "mistake")));
        }
        // Whoever prints an error puts this word before it.
        let text = parts.join("\n\n");
        Error::BadInput(text.strip_prefix("error: ").unwrap_or(&text).to_owned())
    }
}
