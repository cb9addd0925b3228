//! A message on a terminal in which the Pulumi CLI keeps redrawing its own display.
//!
//! The CLI moves the cursor up by the height of its last frame and draws over whatever is there, so it would erase
//! anything that was simply printed. It never reaches the scrollback, and seldom the top of the screen.

use console::measure_text_width;

const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
const TOP_LEFT: &str = "\x1b[H";

/// Scrolls `text` off the screen whole, and draws as much of it as fits at the top of the screen again.
pub fn above_the_display(text: &str, rows: u16, columns: u16) -> String {
    let (rows, columns) = (usize::from(rows), usize::from(columns).max(1));
    let mut height = 0;
    let fitting = text.lines().take_while(|line| {
        height += measure_text_width(line).div_ceil(columns).max(1);
        height < rows
    });
    let visible = Vec::from_iter(fitting).join("\n");
    format!("\n{text}{}{SAVE_CURSOR}{TOP_LEFT}{visible}{RESTORE_CURSOR}", "\n".repeat(rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_on_the_screen_never_makes_it_scroll() {
        let drawn = above_the_display("one\ntwo rows long\nthree", 4, 10);
        assert_eq!(drawn, "\none\ntwo rows long\nthree\n\n\n\n\x1b7\x1b[Hone\ntwo rows long\x1b8");
    }
}
