//! Names and prose as lists of words, so that `subnetIds`, `subnet_id` and "Subnet ID" compare equal.

/// In lower case, and in the singular as far as an ending shows it.
pub fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty()) {
        let (bytes, mut start) = (part.as_bytes(), 0);
        for at in 1..bytes.len() {
            // As in `DBName`, but not in `ARNs`.
            let ends_acronym = bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase) && &bytes[at + 1..] != b"s";
            if bytes[at].is_ascii_uppercase() && (!bytes[at - 1].is_ascii_uppercase() || ends_acronym) {
                words.push(singular(&part[start..at]));
                start = at;
            }
        }
        words.push(singular(&part[start..]));
    }
    words
}

fn singular(word: &str) -> String {
    let word = word.to_ascii_lowercase();
    let endings = [("ies", "y"), ("sses", "ss"), ("indices", "index"), ("xes", "x"), ("ss", "ss"), ("s", "")];
    let changed = endings.iter().find_map(|(plural, one)| Some(format!("{}{one}", word.strip_suffix(plural)?)));
    changed.filter(|changed| changed.len() > 1).unwrap_or(word)
}

/// Whether `part` stands anywhere in `all`.
pub fn contains(all: &[String], part: &[impl AsRef<str>]) -> bool {
    let is_part = |window: &[String]| window.iter().map(String::as_str).eq(part.iter().map(AsRef::as_ref));
    !part.is_empty() && all.windows(part.len()).any(is_part)
}

/// A type's module, unless that is the main one, and its name.
pub fn of_type(token: &str) -> Vec<String> {
    let mut parts = token.split(':').skip(1);
    let module = parts.next().and_then(|module| module.split('/').next()).filter(|module| *module != "index");
    [words(module.unwrap_or_default()), words(parts.next().unwrap_or_default())].concat()
}

/// Whether this input names or identifies the resource itself, as `bucket`, `bucketName` or `name` does for a bucket.
pub fn is_own_name(token: &str, key: &str) -> bool {
    let (own, key) = (of_type(token), words(key));
    match key.split_last() {
        Some((last, stem)) if ["name", "id", "identifier"].contains(&last.as_str()) && own.ends_with(stem) => true,
        _ => own.ends_with(&key),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_name_have_the_same_words() {
        for text in ["s3PolicyArns", "s3_policy_arn", "S3 policies' ARNs", "S3PolicyARN"] {
            assert_eq!(words(text), ["s3", "policy", "arn"], "{text}");
        }
        assert_eq!(words("DBAddress"), ["db", "address"]);
        assert_eq!(of_type("aws:s3/bucketAcl:BucketAcl"), of_type("aws:index/s3BucketAcl:S3BucketAcl"));
    }

    #[test]
    fn a_resources_own_name_is_told_from_anothers() {
        let own = ["name", "table", "tableName", "databaseName"].map(|key| is_own_name("db:index:StreamTable", key));
        assert_eq!(own, [true, true, true, false]);
    }
}
