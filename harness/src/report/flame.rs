//! A flame graph in the terminal: each function is a bar under its caller, as wide as its share of the CPU time.

use console::{Alignment, pad_str, style};
use model::{
    result::{Flame, FlameFrame, Unit},
    text::one_line,
};

const WIDTH: f64 = 96.0;

/// Callers that only pass all their time on to one function are left out, unless they are the process's own code.
pub fn lines(flame: &Flame) -> Vec<String> {
    let Some(whole) = flame.frames.first().filter(|whole| whole.seconds > 0.0) else { return Vec::new() };
    let mut rows = Vec::new();
    draw(&flame.frames, 0, 0.0, WIDTH / whole.seconds, &mut rows);
    let title = format!("  CPU time of {}, {}", one_line(&flame.process), Unit::Seconds.show(whole.seconds));
    [title].into_iter().chain(rows.into_iter().map(|(_, row)| format!("  {row}"))).collect()
}

/// Draws the first of `frames` and all that it calls. Each row has its width so far, and its text.
fn draw(frames: &[FlameFrame], mut row: usize, left: f64, scale: f64, rows: &mut Vec<(usize, String)>) {
    let [frame, rest @ ..] = frames else { return };
    let [from, to] = [left, left + frame.seconds * scale].map(|edge| edge.round() as usize);
    if to < from + 3 {
        return;
    }
    let under = &rest[..rest.iter().take_while(|other| other.depth > frame.depth).count()];
    let passes_on = under.first().is_some_and(|heaviest| heaviest.seconds >= frame.seconds * 0.9);
    if frame.own || frame.depth == 1 || !passes_on {
        let name = one_line(fitted(&frame.function, to - from - 2));
        let bar = style(format!("[{}]", pad_str(&name, to - from - 2, Alignment::Left, Some("…"))));
        rows.resize(rows.len().max(row + 1), Default::default());
        let (end, text) = &mut rows[row];
        *text += &format!("{:1$}", "", from.saturating_sub(*end));
        *text += &if frame.own { bar.black().on_yellow() } else { bar }.to_string();
        (*end, row) = (to, row + 1);
    }
    let mut left = left;
    for (at, callee) in under.iter().enumerate().filter(|(_, callee)| callee.depth == frame.depth + 1) {
        draw(&under[at..], row, left, scale, rows);
        left += callee.seconds * scale;
    }
}

/// A function without its package's path, and without as many of its Rust modules as it takes to fit.
fn fitted(function: &str, width: usize) -> &str {
    let name = function.rsplit('/').next().unwrap_or_default();
    let shorter =
        std::iter::successors(Some(name), |name| Some(name.split_once("::")?.1).filter(|_| name.len() > width));
    shorter.last().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_as_wide_as_their_time_and_stand_under_their_caller() {
        let frame = |(depth, function, own, seconds): (usize, &str, bool, f64)| FlameFrame {
            depth,
            function: function.into(),
            file: String::new(),
            own,
            seconds,
            base_seconds: None,
        };
        let frames = [
            (0, "aws", false, 4.0),
            (1, "up", false, 3.0),
            (2, "runtime.call", false, 3.0),
            (3, "example.com/aws.Create", true, 3.0),
            (4, "a_long_crate::sha256::hash", false, 1.0),
            (4, "too narrow", true, 0.01),
            (1, "a name that is longer than its bar", false, 1.0),
        ];
        let lines = lines(&Flame { process: "aws".into(), frames: frames.map(frame).into() });
        let expected = [
            "  CPU time of aws, 4 s".to_owned(),
            format!("  [{:94}]", "aws"),
            format!("  [{:70}][a name that is longer…]", "up"),
            format!("  [{:70}]", "aws.Create"),
            format!("  [{:22}]", "sha256::hash"),
        ];
        assert_eq!(Vec::from_iter(lines.iter().map(|line| console::strip_ansi_codes(line))), expected);
    }
}
