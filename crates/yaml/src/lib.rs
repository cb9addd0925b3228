//! YAML and JSON, read into a tree that remembers where each value stood.

mod event;
mod json;
mod libyaml;
mod manifest;
mod mistake;
mod node;
mod read;
mod scalar;
mod source;
mod write;

pub use manifest::manifest_objects;
pub use mistake::{Mistake, Mistakes, closest};
pub use node::{Data, Entry, Node, Numbers, Scalar, Span};
pub use read::documents;
pub use scalar::Dialect;
pub use source::{Source, read_file, read_text};
pub use write::to_string;

#[cfg(test)]
mod tests;
