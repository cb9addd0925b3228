//! What is masked before it enters the history.
//!
//! The log's thread masks every event that it writes, and a result is masked as a whole. But the checks shorten the
//! texts that they quote, and half a secret could not be recognised. So the history gets its texts masked already,
//! except those of healthy calls, which are being measured.

use model::{
    Micros,
    timeline::{CallEnd, EventKind, History},
};
use secrets::Secrets;

const LONGEST_TEXT: usize = 32 << 10;
/// A call that has been in flight for this long may be named on the terminal.
const LONG_CALL: Micros = 1_000_000;

/// Masks an event's texts, and shortens those that are too long to keep.
pub fn prepare(what: &mut EventKind, secrets: &Secrets) {
    match what {
        EventKind::CallStarted(_) | EventKind::CallEnded(CallEnd { error: None, .. }) | EventKind::Sample(_) => {}
        // The checks quote none of it, and there may be millions.
        EventKind::LeftBehind { id, .. } if id.as_ref().is_none_or(|id| id.len() <= LONGEST_TEXT) => {}
        EventKind::Log { error: false, message, .. } if message.len() <= LONGEST_TEXT => {}
        EventKind::Log { message, .. } => _ = secrets.masker().mask_in_place(message),
        EventKind::CallEnded(CallEnd { error: Some(error), .. }) => {
            secrets.masker().mask_in_place(&mut error.message);
        }
        _ => {
            if let Some(masked) = secrets.masker().mask_fields(what) {
                *what = masked;
            }
        }
    }
    match what {
        EventKind::CallEnded(CallEnd { error: Some(error), .. }) => shorten(&mut error.message),
        EventKind::Log { message: text, .. }
        | EventKind::Orphan { command: text, .. }
        | EventKind::Note { text }
        | EventKind::Inconclusive { reason: text }
        | EventKind::LeftBehind { id: Some(text), .. } => shorten(text),
        EventKind::Evidence(evidence) => evidence.lines.iter_mut().for_each(shorten),
        EventKind::Fault(finding) => shorten(&mut finding.message),
        _ => {}
    }
}

/// A stack trace has its point at one end or the other, so the middle goes.
fn shorten(text: &mut String) {
    if text.len() > LONGEST_TEXT {
        let cut = text.floor_char_boundary(LONGEST_TEXT / 2)..text.floor_char_boundary(text.len() - LONGEST_TEXT / 2);
        text.replace_range(cut, "\n…\n");
    }
}

/// Masks the URNs of the calls that the progress line or a finding may name.
pub fn long_calls(history: &mut History, now: Micros, secrets: &Secrets) {
    let long = history.open.values_mut().take_while(|(started, _)| started + LONG_CALL <= now);
    for urn in long.filter_map(|(_, call)| call.urn.as_mut()) {
        let mut masked = urn.to_string();
        if secrets.masker().mask_in_place(&mut masked) {
            *urn = masked.into();
        }
    }
}
