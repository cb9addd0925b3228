//! A flame graph as boxes. They are placed here, so the page shows it without its script, which only zooms and searches.

use base64::{Engine, prelude::BASE64_STANDARD};
use minijinja::{Value, context};
use model::{
    result::{Flame, FlameFrame, Unit},
    text::one_line,
};
use sha2::{Digest, Sha256};

pub const SCRIPT: &str = include_str!("flame.js");

/// What the page's content security policy needs to run that script, and no other.
pub fn script_source() -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(SCRIPT)))
}

pub fn view(flame: &Flame) -> Option<Value> {
    let whole = flame.frames.first().filter(|whole| whole.seconds > 0.0)?;
    // For each depth, where its next frame begins.
    let mut next = vec![0.0];
    let mut frames = Vec::new();
    for frame in &flame.frames {
        let (left, width) = (*next.get(frame.depth)?, frame.seconds / whole.seconds);
        next.truncate(frame.depth);
        next.extend([left + width, left]);
        frames.push(context! {
            left => format!("{left:.5}"),
            width => format!("{width:.5}"),
            depth => frame.depth,
            name => one_line(frame.function.rsplit('/').next().unwrap_or_default()),
            title => one_line(&title(frame, width)),
            own => frame.own,
            change => frame.base_seconds.map(|base| change(base, frame.seconds)),
        });
    }
    let rows = flame.frames.iter().map(|frame| frame.depth + 1).max();
    let total = Unit::Seconds.show(whole.seconds);
    Some(
        context! { process => one_line(&flame.process), total, is_difference => whole.base_seconds.is_some(), rows, frames },
    )
}

fn title(frame: &FlameFrame, share: f64) -> String {
    let file = if frame.file.is_empty() { String::new() } else { format!(" in {}", frame.file) };
    let base = frame.base_seconds.map(|base| format!("; {} in the baseline", Unit::Seconds.show(base)));
    let time = Unit::Seconds.show(frame.seconds);
    format!("{}{file}: {time}, {:.1}%{}", frame.function, share * 100.0, base.unwrap_or_default())
}

/// Whether it grew, and how strong its colour is, in percent. A change of a half is the strongest.
fn change(base: f64, new: f64) -> (bool, u64) {
    (new > base, ((new - base).abs() / base.max(1e-9) * 140.0).min(70.0) as u64)
}
