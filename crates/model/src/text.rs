//! Text that comes from others.

/// Makes text safe for a terminal: colour codes go, and other control characters but newline and tab are spelt out.
pub fn printable(text: &str) -> String {
    let is_control = |c: char| {
        c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut clean = String::with_capacity(text.len());
    for c in console::strip_ansi_codes(text).replace("\r\n", "\n").chars() {
        if is_control(c) { clean.extend(c.escape_default()) } else { clean.push(c) }
    }
    clean
}

/// [`printable`], for a title or a cell of a table.
pub fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// A value as a person would write it: text without its quotes.
pub fn plain(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// At most `most` characters of `text`.
pub fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Whether `text` matches `pattern`, with `*` as a wildcard and all else for itself.
pub fn matches_wildcard(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |left, part| Some(left.split_once(part)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_cannot_reach_a_terminal() {
        assert_eq!(printable("\x1b[31mred\x1b[0m\x07\rover\r\n\tnext"), "red\\u{7}\\rover\n\tnext");
    }

    #[test]
    fn only_the_star_is_special_in_a_pattern() {
        let cases = [("AWS_*", "AWS_KEY"), ("*", ""), ("a*b*c", "a-b-c"), ("a[0]?", "a[0]?")];
        assert!(cases.iter().all(|(pattern, text)| matches_wildcard(pattern, text)));
        let cases = [("AWS_*", "MY_AWS_KEY"), ("a*a", "a"), ("a*c*b*", "abc"), ("a?", "ab")];
        assert!(!cases.iter().any(|(pattern, text)| matches_wildcard(pattern, text)));
    }
}
