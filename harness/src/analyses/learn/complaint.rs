//! Reads a provider's refusal: which inputs it is about, and what it wants of them.

use std::cmp::Reverse;

use model::names::{contains, words};
use pulumi_stress_proto::special;
use serde_json::Value;

use crate::analyses::provider_schema::{
    links,
    prose::{is_harmless, regex},
    slots::Slot,
};

/// Texts shorter than this may be in a refusal by chance.
const SHORTEST_QUOTE: usize = 8;

/// The part of a refusal that is about one thing.
pub struct Complaint<'a> {
    pub text: &'a str,
    /// The property that the provider gave with it, in Pulumi's notation.
    path: Option<&'a str>,
}

/// The Terraform bridge ends each failure with its path. The engine puts the `property` of other failures in front.
pub fn complaints(refusal: &str) -> Vec<Complaint<'_>> {
    let bridged = regex!(r"(?s)(.*?)Examine values at '[^'.\[]*\.?([^']*)'\.?").captures_iter(refusal);
    let prefixed = regex!(r"(?m)^([a-z][\w.\[\]]*): (.*)$").captures_iter(refusal);
    let part = |groups: &regex_lite::Captures, at: usize| groups.get(at).map_or("", |part| &refusal[part.range()]);
    let mut found: Vec<_> =
        bridged.map(|groups| Complaint { text: part(&groups, 1), path: Some(part(&groups, 2)) }).collect();
    if found.is_empty() {
        let nested = regex!(r#"\[AttributeName\("#).split(refusal).skip(1);
        found.extend(nested.map(|text| Complaint { text, path: None }));
    }
    if found.is_empty() {
        found.extend(prefixed.map(|groups| Complaint { text: part(&groups, 0), path: Some(part(&groups, 1)) }));
        if found.len() < refusal.lines().count() {
            found.push(Complaint { text: refusal, path: None });
        }
    }
    found
}

/// A refusal without the parts that only say how the request went. Their numbers are no bounds, the name in "creating
/// X (NAME)" is no suspect, and a response that the provider could not decode says nothing about an input's format.
pub fn without_context(refusal: &str) -> String {
    let context = regex!(
        r"(?m)^[\s*]*(creat|putt|updat|read|register|associat)ing [^:()\n]*(\([^()\n]*\)[^:()\n]*)*: (operation error [^,]*,)?|(?i)(exceeded maximum number of attempts,|status ?code:?|request ?id:) ?[\w-]*|(deserialization failed|failed to decode response).*"
    );
    context.replace_all(refusal, "").into()
}

/// A refusal without what differs from one call to the next, such as request IDs and generated names.
pub fn gist(refusal: &str) -> String {
    regex!(r"[\w-]*\d[\w-]*|\w{30,}").replace_all(refusal, "").into()
}

impl Complaint<'_> {
    /// The slots that it speaks of, the likeliest first.
    pub fn suspects<'s, 'v>(&self, slots: &'s [Slot<'v>]) -> Vec<&'s Slot<'v>> {
        let unindexed = |path: &str| regex!(r"\[\d+\]").replace_all(path, "").into_owned() + ".";
        let said = words(&regex!(r"\$\{[^}]*\}").replace_all(self.text, ""));
        let given = self.path.filter(|path| !path.is_empty()).map(unindexed);
        let is_absence = self.is_absence();
        let score = |slot: &Slot| {
            let (name, path) = (words(&slot.key), unindexed(&slot.place().path));
            // "No such key" is about `keyId`.
            let is_missed = is_absence && contains(&said, links::stem(&name));
            let mention = if contains(&said, &name) { name.len().min(9) } else { usize::from(is_missed) };
            let place = match &given {
                Some(given) if *given == path => 40,
                Some(given) if path.starts_with(given) && mention > 0 => 50,
                Some(given) if given.starts_with(&path) => 10,
                _ => 0,
            };
            usize::from(self.quoted_from(slot).is_some()) * 100 + place + mention
        };
        let mut scored: Vec<_> = slots.iter().map(|slot| (score(slot), slot)).filter(|(score, _)| *score > 0).collect();
        scored.sort_by_key(|(score, _)| Reverse(*score));
        scored.into_iter().map(|(_, slot)| slot).collect()
    }

    /// The slot's own text, or that of a member of its list, if the complaint repeats it.
    pub fn quoted_from<'v>(&self, slot: &Slot<'v>) -> Option<&'v str> {
        let value = slot.value?;
        let members = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let texts = members.iter().filter_map(|member| member.get("fn::secret").unwrap_or(member).as_str());
        // Of a text that ends in `${revision}`, only the start is known.
        let mut known = texts.map(|text| text.split("${").next().filter(|start| !start.is_empty()).unwrap_or(text));
        known.find(|text| text.len() >= SHORTEST_QUOTE && self.text.contains(text))
    }

    /// Whether it repeats a key of this map.
    pub fn quotes_key_of(&self, map: &Value) -> bool {
        let is_quoted = |key: &String| key.len() >= SHORTEST_QUOTE && self.text.contains(key);
        special::signature(map).is_none() && map.as_object().is_some_and(|map| map.keys().any(is_quoted))
    }

    /// Only a provider's validation gives one.
    pub fn has_path(&self) -> bool {
        self.path.is_some()
    }

    /// Some inputs cannot stand together.
    pub fn is_conflict(&self) -> bool {
        regex!(r"(?i)conflicts? with|can(not|'t) be (specified|set|used)|only one of .* can|mutually exclusive|not (both|allowed (with|when))|[2-9] attributes specified")
            .is_match(self.text)
    }

    /// An input is missing.
    pub fn is_omission(&self) -> bool {
        regex!(r"(?i)must be (specified|set|configured|provided)|must (specify|provide)|(is|are) required|missing|required (value|field|member)|not be (empty|null)|at least one (of|attr)|must have a conf")
            .is_match(self.text)
    }

    /// More than one input is missing, so the same words may come back after one has been added.
    pub fn is_omission_of_several(&self) -> bool {
        self.is_omission() && regex!(r"(?i)\ball of\b|\w and \w+ (must|are)\b").is_match(self.text)
    }

    /// What an input refers to does not exist.
    pub fn is_absence(&self) -> bool {
        regex!(r"(?i)not ?found|n[o']t (find|exist|refer)|no ?such").is_match(self.text)
    }

    /// A value must be the same as that of another input.
    pub fn is_mismatch(&self) -> bool {
        regex!(r"(?i)\b(unused|unmatched|must match an?|does not match (any|the)|not (defined|declared|referenced))\b")
            .is_match(self.text)
    }

    /// The numbers that it gives as bounds, each followed by its neighbours in case it is itself excluded.
    pub fn bounds(&self) -> Vec<i64> {
        let lead = regex!(
            r"(?i)range|between|at (least|most)|(greater|less|more|longer|shorter|fewer) than|m(in|ax)imum|exceed|divisible|[<>≤≥]"
        );
        let Some(rest) = lead.find(self.text).map(|found| &self.text[found.start()..]) else { return Vec::new() };
        let rest = regex!(r"\bgot\b").split(rest).next().unwrap_or(rest);
        let numbers = regex!(r"(?:^|[\s(\[=<>])(-?\d{1,15})\b").captures_iter(rest);
        let numbers: Vec<i64> = numbers.filter_map(|groups| groups[1].parse().ok()).take(2).collect();
        [0, 1, -1].iter().flat_map(|step| numbers.iter().map(move |number| number + step)).collect()
    }

    /// The regular expression that a value must match.
    pub fn pattern(&self) -> Option<String> {
        let after_keyword = regex!(
            r#"(?i)(?:pattern|regular expression|regexp?)(?: pattern)?(?: is)?:? +["'`]?([^\s"'`]*[\[\\][^\s"'`]*)"#
        );
        let groups = regex!(r#"(?:^|[\s"'`(])(\^[^"'`\n]*\$)"#)
            .captures(self.text)
            .or_else(|| after_keyword.captures(self.text))?;
        Some(groups[1].trim_end_matches([',', ':', '.']).replace(r"\\", r"\"))
    }

    /// A value that it gives as an example, or as a template.
    pub fn example(&self) -> Option<String> {
        let found = regex!(r#"(?i)(?:\b(?:e\.g|i\.e)\.?|for example|format(?: of)?)[,:]? ["'`]?(\w+[-:/][\w:/-]+)"#);
        found.captures(self.text).map(|groups| groups[1].to_owned()).filter(|value| is_harmless(value))
    }

    /// `word` with the beginning or the ending that a value must have.
    pub fn affixed(&self, word: &str) -> Option<String> {
        let affix = |pattern: &regex_lite::Regex| pattern.captures(self.text).map(|groups| groups[1].to_owned());
        let start = affix(regex!(r#"(?i)(?:begin|start)s?(?: and end)? with:? (?:prefix )?["'`]([^"'`]+)"#))
            .or_else(|| {
                affix(regex!(r"(?:begin|start)s? with:? (?:prefix )?([\w.]+[-_/:]+|[A-Z]\w*[A-Z]\w*)(?:[\s),.]|$)"))
            })
            .filter(|start| !start.starts_with("http"));
        let end = affix(regex!(r#"(?i)\bends? (?:with|in):? (?:suffix )?["'`]([^"'`]+)"#));
        (start.is_some() || end.is_some())
            .then(|| format!("{}{word}{}", start.unwrap_or_default(), end.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(text: &str) -> Complaint<'_> {
        Complaint { text, path: None }
    }

    #[test]
    fn a_refusal_falls_into_complaints_with_their_paths() {
        let paths = |refusal| Vec::from_iter(complaints(refusal).iter().map(|complaint| complaint.path));
        let bridged = "Bad.\nPath: a. Examine values at 'x-1.a[0].b'.\nWorse. Examine values at 'x-1.c'.";
        assert_eq!(paths(bridged), [Some("a[0].b"), Some("c")]);
        assert_eq!(paths("size: too small\nspec.kind: missing"), [Some("size"), Some("spec.kind")]);
        assert_eq!(paths("Creating a thing: no"), [None]);
    }

    #[test]
    fn what_only_says_how_the_request_went_is_left_out() {
        let refusal =
            "creating Big Table (stressabcdef): exceeded maximum number of attempts, 1, StatusCode: 400, too long";
        assert_eq!(without_context(refusal), ", , too long");
        assert_eq!(without_context("size must be at least 3: got 1"), "size must be at least 3: got 1");
    }

    #[test]
    fn bounds_patterns_and_affixes_are_read() {
        assert_eq!(only("expected s3_days to be in the range (30 - 90), got 1").bounds()[..3], [30, 90, 31]);
        assert_eq!(only("error 400: no").bounds(), [0; 0]);
        assert_eq!(only(r#"doesn't comply with restrictions ("^\\d{3} x$"): "a""#).pattern().unwrap(), r"^\d{3} x$");
        assert_eq!(only("must satisfy regular expression pattern: [a-z]+").pattern().unwrap(), "[a-z]+");
        assert_eq!(only("name must begin with 'alias/'").affixed("word").unwrap(), "alias/word");
    }
}
