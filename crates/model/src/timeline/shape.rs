//! Says where the bytes and the depth of a message are.

use pulumi_stress_proto::{Bag, Carrier, Node};

use super::Shape;

const MOST_PARTS: usize = 12;
/// Splitting stops here, however deep a chain of only children goes.
const MOST_SPLITS: usize = 64;
const LONGEST_PATH: usize = 2_000;

impl Shape {
    /// None for a message without property bags.
    pub fn of(message: &impl Carrier) -> Option<Shape> {
        let mut bags = Vec::new();
        message.each_bag(&mut |_, bytes| bags.push(Bag::from(bytes.clone())));
        Self::of_bags(&bags)
    }

    pub fn of_bags(bags: &[Bag]) -> Option<Shape> {
        let largest = bags.iter().max_by_key(|bag| bag.bytes().len())?;
        let deepest = bags.iter().max_by_key(|bag| bag.scan().map_or(0, |scan| scan.depth))?;
        Some(Shape {
            heaviest_path: shortened(largest.heaviest_path()),
            deepest_path: shortened(deepest.deepest_path()),
            parts: parts(largest.root()),
        })
    }
}

fn shortened(mut path: String) -> String {
    if path.len() > LONGEST_PATH {
        path.truncate(path.floor_char_boundary(LONGEST_PATH));
        path.push('…');
    }
    path
}

/// Splits the largest part into its members, again and again, until no part holds more than a quarter of the bag,
/// or the parts that are kept would no longer account for most of it.
fn parts(root: Node) -> Vec<(String, u64)> {
    let mut parts = vec![(String::new(), root)];
    for _ in 0..MOST_SPLITS {
        let is_splittable = |node: &Node| {
            node.encoded_len() * 4 > root.encoded_len() && node.members().next().is_some() && !node.is_opaque()
        };
        let Some(largest) = parts.iter().position(|(_, node)| is_splittable(node)) else { break };
        let unsplit = parts.clone();
        let (path, node) = parts.remove(largest);
        let mut members: Vec<_> = node.members().enumerate().collect();
        members.sort_by_key(|(_, (_, member))| std::cmp::Reverse(member.encoded_len()));
        parts.extend(members.into_iter().take(MOST_PARTS).map(|(index, (key, member))| {
            let mut path = path.clone();
            node.extend_path(&mut path, index, key);
            (path, member)
        }));
        parts.sort_by_key(|(_, node)| std::cmp::Reverse(node.encoded_len()));
        parts.truncate(MOST_PARTS);
        let covered: usize = parts.iter().map(|(_, node)| node.encoded_len()).sum();
        if !path.is_empty() && covered * 4 < root.encoded_len() * 3 {
            parts = unsplit;
            break;
        }
    }
    let named = parts.into_iter().filter(|(path, _)| !path.is_empty());
    named.map(|(path, node)| (shortened(path), node.encoded_len() as u64)).collect()
}

#[cfg(test)]
mod tests {
    use pulumi_stress_proto::rpc::CheckRequest;
    use serde_json::json;

    use super::*;

    #[test]
    fn splits_the_largest_bag_into_parts_that_do_not_overlap() {
        let news = json!({"data": {"a": "x".repeat(900), "b": "x".repeat(300)}, "meta": {"deep": {"er": {}}}});
        let request =
            CheckRequest { olds: Bag::default().field(), news: Bag::from_value(&news).field(), ..Default::default() };
        let shape = Shape::of(&request).unwrap();
        assert_eq!((&*shape.heaviest_path, &*shape.deepest_path), ("data.a", "meta.deep.er"));
        assert_eq!(shape.parts.iter().map(|(path, _)| path).collect::<Vec<_>>(), ["data.a", "data.b", "meta"]);
    }

    #[test]
    fn no_path_leads_into_a_secret() {
        let news = json!({"users": pulumi_stress_proto::special::secret(json!({"hidden": {"key": "x".repeat(900)}}))});
        let shape = Shape::of_bags(&[Bag::from_value(&news)]).unwrap();
        assert_eq!([&shape.heaviest_path, &shape.deepest_path, &shape.parts[0].0], ["users"; 3]);
    }

    #[test]
    fn a_part_of_many_small_members_stays_whole() {
        let data: serde_json::Value = (0..100).map(|key| (key.to_string(), "small")).collect();
        let request = CheckRequest { news: Bag::from_value(&json!({"data": data})).field(), ..Default::default() };
        assert_eq!(Shape::of(&request).unwrap().parts.iter().map(|(path, _)| path).collect::<Vec<_>>(), ["data"]);
    }
}
