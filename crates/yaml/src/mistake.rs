//! Mistakes in a file, each shown at its place.

use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use indexmap::IndexMap;
use model::{Error, text, units};

use super::{Source, Span};

/// More than a person reads before mending the first few.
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

    fn render(&self, source: &Source) -> String {
        let Span { line, column, length } = self.at;
        let whole = source.text.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default();
        let before = (column as usize).saturating_sub(1);
        let skipped = if before < WIDEST_LINE * 3 / 4 { 0 } else { before - WIDEST_LINE / 4 };
        let shown: String = whole.chars().skip(skipped).take(WIDEST_LINE).collect();
        let offset = |chars: usize| shown.char_indices().nth(chars - skipped).map_or(shown.len(), |(at, _)| at);
        let underline = AnnotationKind::Primary.span(offset(before)..offset(before + length.max(1) as usize));
        let title = format!("{}:{line}:{column}: {}", source.origin, self.message);
        let snippet = Snippet::source(&shown).line_start(line as usize).annotation(underline);
        let help = self.help.as_ref().map(|help| Level::HELP.message(help));
        let report = Level::ERROR.primary_title(title).element(snippet).elements(help);
        Renderer::plain().term_width(WIDEST_LINE + 20).render(&[report])
    }
}

/// Which of `known` is a slip of the pen away from `word`.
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
            parts.extend(mistakes.iter().map(|mistake| mistake.render(&source)));
        }
        if self.left_out {
            parts.push(format!("There are more than these {}.", units::counted(MOST_SHOWN as u64, "mistake")));
        }
        // Whoever prints an error puts this word before it.
        let text = parts.join("\n\n");
        Error::BadInput(text.strip_prefix("error: ").unwrap_or(&text).to_owned())
    }
}
