//! URNs, type tokens and provider references.

use std::sync::Arc;

/// `urn:pulumi:STACK::PROJECT::PARENTTYPES$TYPE::NAME`.
pub type Urn = Arc<str>;

/// The names of a stack that nothing else names.
pub const DEFAULT_STACK: &str = "stress";
pub const ORGANIZATION: &str = "organization";
pub const STACK_TYPE: &str = "pulumi:pulumi:Stack";
pub const PROVIDER_PREFIX: &str = "pulumi:providers:";

pub fn new(stack: &str, project: &str, parent: Option<&str>, type_token: &str, name: &str) -> Urn {
    let types = parent.map(qualified_type).filter(|&types| types != STACK_TYPE);
    let (types, dollar) = types.map_or(("", ""), |types| (types, "$"));
    ["urn:pulumi:", stack, "::", project, "::", types, dollar, type_token, "::", name].concat().into()
}

pub fn qualified_type(urn: &str) -> &str {
    let rest = after_separator(after_separator(urn));
    &rest[..separator(rest).unwrap_or(rest.len())]
}

pub fn type_of(urn: &str) -> &str {
    qualified_type(urn).rsplit('$').next().unwrap_or_default()
}

/// A name may itself contain `::`.
pub fn name_of(urn: &str) -> &str {
    after_separator(after_separator(after_separator(urn)))
}

/// Where the first `::` is. Every call takes URNs apart, and `str::split` is slow to set up for a pattern of two.
fn separator(text: &str) -> Option<usize> {
    text.as_bytes().windows(2).position(|pair| pair == b"::")
}

fn after_separator(text: &str) -> &str {
    separator(text).map_or("", |at| &text[at + 2..])
}

/// The package whose provider serves a type or function.
pub fn package_of(token: &str) -> &str {
    token.strip_prefix(PROVIDER_PREFIX).unwrap_or_else(|| token.split(':').next().unwrap_or_default())
}

pub fn is_provider(urn: &str) -> bool {
    type_of(urn).starts_with(PROVIDER_PREFIX)
}

pub fn is_default_provider(urn: &str) -> bool {
    is_provider(urn) && name_of(urn).starts_with("default")
}

/// The URN in a provider reference, `URN::ID`.
pub fn of_reference(reference: &str) -> &str {
    reference.rsplit_once("::").map_or(reference, |(urn, _)| urn)
}

/// None if the text is not a URN.
pub fn stack_and_project(urn: &str) -> Option<(&str, &str)> {
    let mut parts = urn.strip_prefix("urn:pulumi:")?.splitn(4, "::");
    Some((parts.next()?, parts.next()?)).filter(|_| parts.count() == 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chain_of_types_leaves_the_stack_out() {
        let root = new("dev", "site", None, STACK_TYPE, "site-dev");
        let group = new("dev", "site", Some(&root), "my:index:Group", "g");
        let leaf = new("dev", "site", Some(&group), "aws:s3:Bucket", "a::b");
        assert_eq!(&*group, "urn:pulumi:dev::site::my:index:Group::g");
        assert_eq!(&*leaf, "urn:pulumi:dev::site::my:index:Group$aws:s3:Bucket::a::b");
        assert_eq!((type_of(&leaf), name_of(&leaf)), ("aws:s3:Bucket", "a::b"));
        assert_eq!([package_of("aws:s3:Bucket"), package_of("pulumi:providers:aws")], ["aws"; 2]);
    }
}
