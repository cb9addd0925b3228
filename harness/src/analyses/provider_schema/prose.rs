//! Values that a description or a refusal spells out.

use std::sync::LazyLock;

use regex_lite::Regex;

/// A regular expression that is compiled once.
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($pattern).expect("the pattern is valid"));
        &*REGEX
    }};
}
pub(crate) use regex;

static QUOTED: LazyLock<&Regex> = LazyLock::new(|| regex!(r#""([^"]*)"|`([^`]*)`|'([^']*)'"#));

/// Without the markup that gives a name in each language.
fn unmarked(text: &str) -> std::borrow::Cow<'_, str> {
    regex!("</?span[^>]*>").replace_all(text, "")
}

/// A provider may act on a path or an address, so none is taken from its own documentation.
pub fn is_harmless(value: &str) -> bool {
    !value.contains("://") && !value.starts_with(['/', '.', '~'])
}

/// The values of a list such as "must be one of: a, b" or "Valid values are `a` and `b`".
pub fn listed_values(text: &str) -> Vec<String> {
    let text = unmarked(text);
    let lead = regex!(
        r"(?i)(?:\bone of(?: the following\w*(?: values)?)?|\b(?:valid|supported|accepted|allowed|possible) (?:values?|options?|choices)(?: are| is| include)?|enum value set|\bmust be either)\s*:?\s*"
    );
    let values = |found: regex_lite::Match| {
        let rest = &text[found.end()..];
        let bracketed = rest.strip_prefix('[').and_then(|rest| rest.split(']').next());
        let list = bracketed.or_else(|| regex!(r"\.\s|\.$|[,;]? (?:but )?got\b|\n\n").split(rest).next())?;
        let quoted = QUOTED.captures_iter(list).filter_map(|groups| groups.iter().skip(1).flatten().next());
        let mut values: Vec<_> = quoted.map(|value| value.as_str().trim_matches('"')).collect();
        if values.is_empty() {
            let separator = if bracketed.is_some() { regex!(r"[\s,]+") } else { regex!(r",? or |,? and |\s*[,|]\s*") };
            values = separator.split(list.trim()).collect();
            // Anything else is a sentence that goes on.
            values.iter().all(|value| !value.contains(' ')).then_some(())?;
        }
        values.retain(|value| !value.is_empty() && is_harmless(value));
        (!values.is_empty()).then(|| values.into_iter().map(str::to_owned).collect())
    };
    lead.find_iter(&text).find_map(values).unwrap_or_default()
}

/// Each word that a description puts between backticks, which is a value or another input's name.
pub fn quoted_values(text: &str) -> Vec<String> {
    let text = unmarked(text);
    let found = regex!(r#"`"?([^`"\s]+)"?`"#).captures_iter(&text).map(|groups| groups[1].to_owned());
    found.filter(|value| is_harmless(value)).collect()
}

/// The default, and then the examples, that a description gives between backticks.
pub fn suggested_values(text: &str) -> Vec<String> {
    let text = unmarked(text);
    let patterns = [
        regex!(r"(?i)\bdefault(?:s to| is| value is|:)\s*`([^`]+)`"),
        regex!(r"(?i)\b(?:e\.g\.|for example|such as|example)[,:]?\s*`([^`]+)`"),
    ];
    let found = patterns.iter().flat_map(|pattern| pattern.captures_iter(&text));
    found.map(|groups| groups[1].trim_matches('"').to_owned()).filter(|value| is_harmless(value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_found_however_it_is_spelt() {
        for text in [
            r#"Attribute size value must be one of: ["S" "X-L"], got: "stress". Examine values at 'a.size'."#,
            "does not match any valid values.\n\nPath: size\nValid Values: [S X-L ]. More",
            "The size. Currently-supported values are: `S`, <span a=\"`b`\">`X-L`</span>. See `other`.",
            r#"Unsupported value: "x": supported values: "S", "X-L""#,
            "Member must satisfy enum value set: [S, X-L]",
            "size must be one of S or X-L, but got 7",
        ] {
            assert_eq!(listed_values(text), ["S", "X-L"], "{text}");
        }
        assert_eq!(listed_values("This is one of the sizes that a shop has."), [""; 0]);
    }

    #[test]
    fn a_default_comes_before_an_example_and_addresses_are_left_out() {
        let text = "For example, `4096`, or e.g. `https://example.com` (default: `2048`).";
        assert_eq!(suggested_values(text), ["2048", "4096"]);
        assert_eq!(quoted_values(text), ["4096", "2048"]);
    }
}
