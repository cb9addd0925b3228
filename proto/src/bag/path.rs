//! Names the property behind a measurement. Both walks go straight down, passing over siblings unread, and
//! stop at a secret.

use super::Node;

/// The path to the object or array whose contents start at `offset`.
pub fn to_offset(root: Node, offset: usize) -> String {
    descend(root, |node, _| {
        node.members().enumerate().find(|(_, (_, child))| child.whole.start < offset && offset <= child.whole.end)
    })
}

pub fn heaviest(root: Node) -> String {
    descend(root, |node, at_root| {
        let largest = node.members().enumerate().max_by_key(|(_, (_, child))| child.encoded_len());
        largest.filter(|(_, (_, child))| at_root || child.encoded_len() * 2 > node.encoded_len())
    })
}

fn descend<'a>(mut node: Node<'a>, choose: impl Fn(Node<'a>, bool) -> Option<(usize, (&'a str, Node<'a>))>) -> String {
    let mut path = String::new();
    while let Some((index, (key, child))) = choose(node, path.is_empty()).filter(|_| !node.is_opaque()) {
        node.extend_path(&mut path, index, key);
        node = child;
    }
    path
}
