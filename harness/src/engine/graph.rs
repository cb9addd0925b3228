//! What each resource of a stack needs: its parent, its provider, its dependencies, and the resources that it is
//! deleted or replaced with. To depend on a component is also to depend on its descendants that came earlier.

use std::collections::HashMap;

use model::urn::Urn;

use super::state::State;

type NodeIndex = usize;

/// The first nodes are the resources. Each further one stands for a set that many may need, such as a shared list of
/// dependencies, so that the number of edges stays linear.
pub struct Graph {
    resources: usize,
    needs: Vec<Vec<NodeIndex>>,
}

struct GraphBuilder<'a> {
    states: &'a [&'a State],
    needs: Vec<Vec<NodeIndex>>,
    /// The last resource with each URN. A replaced one shares the URN of its replacement.
    by_urn: HashMap<&'a str, NodeIndex>,
    earlier_copy: HashMap<NodeIndex, NodeIndex>,
    /// The node of each shared list, by its address.
    lists: HashMap<*const Urn, NodeIndex>,
    /// Built when something first depends on a component.
    children: Option<HashMap<&'a str, Vec<NodeIndex>>>,
    /// Each component's descendants in order, each with a node that stands for it and all before it.
    descendants: HashMap<&'a str, Vec<(NodeIndex, NodeIndex)>>,
}

impl Graph {
    /// `states` are in the order of their registration.
    pub fn of(states: &[&State]) -> Self {
        let mut builder = GraphBuilder {
            states,
            needs: vec![Vec::new(); states.len()],
            by_urn: HashMap::with_capacity(states.len()),
            earlier_copy: HashMap::new(),
            lists: HashMap::new(),
            children: None,
            descendants: HashMap::new(),
        };
        for (node, state) in states.iter().enumerate() {
            builder.earlier_copy.extend(builder.by_urn.insert(&state.urn, node).map(|earlier| (node, earlier)));
        }
        (0..states.len()).for_each(|node| builder.link(node));
        Self { resources: states.len(), needs: builder.needs }
    }

    /// For each resource, whether it is one of `roots` or needed by one, however indirectly.
    pub fn needed_by(&self, roots: impl Iterator<Item = usize>) -> Vec<bool> {
        let (mut is_needed, mut pending) = (vec![false; self.needs.len()], Vec::from_iter(roots));
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut is_needed[node], true) {
                pending.extend(&self.needs[node]);
            }
        }
        is_needed.truncate(self.resources);
        is_needed
    }

    /// The `chosen` resources in waves, each before all that it needs. As in Pulumi, a wave holds those that are
    /// equally far from the resources that need no chosen one, and the farthest go first.
    pub fn waves(&self, chosen: &[bool]) -> Vec<Vec<usize>> {
        let counts = |node: NodeIndex| chosen.get(node).copied().unwrap_or(true);
        // The number of chosen resources on the longest path that starts at each node.
        let mut heights: Vec<Option<usize>> = vec![None; self.needs.len()];
        let mut waves: Vec<Vec<usize>> = Vec::new();
        for start in (0..self.resources).rev().filter(|&node| chosen[node]) {
            let mut path = Vec::from_iter(heights[start].is_none().then_some((start, 0)));
            while let Some((node, next)) = path.pop() {
                // A node that is on the path counts as zero, which breaks a cycle at its latest resource.
                heights[node] = Some(0);
                let unseen = self.needs[node][next..].iter().position(|&need| counts(need) && heights[need].is_none());
                if let Some(at) = unseen.map(|skipped| next + skipped) {
                    path.extend([(node, at + 1), (self.needs[node][at], 0)]);
                } else {
                    let highest = self.needs[node].iter().filter_map(|&need| heights[need]).max().unwrap_or(0);
                    heights[node] = Some(highest + usize::from(node < self.resources));
                }
            }
            let height = heights[start].expect("it has been visited");
            waves.resize_with(waves.len().max(height), Vec::new);
            waves[height - 1].push(start);
        }
        waves.reverse();
        waves
    }
}

impl<'a> GraphBuilder<'a> {
    fn link(&mut self, node: NodeIndex) {
        let state = self.states[node];
        let mut needs = Vec::new();
        needs.extend(state.links.parent.iter().flat_map(|parent| self.copies(parent)));
        for urn in state.direct_dependencies() {
            self.add_dependency(urn, node, &mut needs);
        }
        for list in &state.links.dependencies {
            if !self.lists.contains_key(&list.as_ptr()) {
                let mut members = Vec::new();
                list.iter().for_each(|urn| self.add_dependency(urn, node, &mut members));
                let set = self.add_set(members);
                self.lists.insert(list.as_ptr(), set);
            }
            needs.push(self.lists[&list.as_ptr()]);
        }
        self.needs[node] = needs;
    }

    fn copies(&self, urn: &str) -> impl Iterator<Item = NodeIndex> + use<'_> {
        std::iter::successors(self.by_urn.get(urn).copied(), |node| self.earlier_copy.get(node).copied())
    }

    fn add_set(&mut self, members: Vec<NodeIndex>) -> NodeIndex {
        self.needs.push(members);
        self.needs.len() - 1
    }

    fn add_dependency(&mut self, urn: &'a str, dependent: NodeIndex, needs: &mut Vec<NodeIndex>) {
        needs.extend(self.copies(urn));
        if self.copies(urn).any(|node| self.states[node].id.is_none()) {
            let descendants = self.descendants_of(urn);
            let earlier = descendants.partition_point(|(node, _)| *node < dependent);
            needs.extend(descendants[..earlier].last().map(|(_, set)| set));
        }
    }

    fn descendants_of(&mut self, component: &'a str) -> &[(NodeIndex, NodeIndex)] {
        if !self.descendants.contains_key(component) {
            let states = self.states;
            let children = self.children.get_or_insert_with(|| {
                let mut children = HashMap::<_, Vec<_>>::new();
                for (node, state) in states.iter().enumerate() {
                    state.links.parent.as_deref().inspect(|parent| children.entry(*parent).or_default().push(node));
                }
                children
            });
            let (mut found, mut parents) = (std::collections::BTreeSet::new(), vec![component]);
            while let Some(parent) = parents.pop() {
                let new = children.get(parent).into_iter().flatten().filter(|child| found.insert(**child));
                parents.extend(new.map(|child| &*states[*child].urn));
            }
            let mut chain: Vec<(NodeIndex, NodeIndex)> = Vec::new();
            for node in found {
                let set = self.add_set(chain.last().map(|(_, before)| *before).into_iter().chain([node]).collect());
                chain.push((node, set));
            }
            self.descendants.insert(component, chain);
        }
        &self.descendants[component]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::state::Links;

    /// Each resource is a letter, its parent and its dependencies. A capital letter is a component.
    fn states(resources: &[(char, &str, &str)]) -> Vec<State> {
        let urns = |letters: &str| letters.chars().map(|letter| Urn::from(letter.to_string())).collect::<Vec<_>>();
        let state = |&(name, parent, needs): &(char, &str, &str)| State {
            urn: name.to_string().into(),
            id: name.is_lowercase().then(String::new),
            links: Links { parent: urns(parent).pop(), dependencies: vec![urns(needs).into()], ..Links::default() },
            ..State::default()
        };
        resources.iter().map(state).collect()
    }

    fn waves(resources: &[(char, &str, &str)], left_out: &str) -> Vec<String> {
        let chosen: Vec<_> = resources.iter().map(|(name, ..)| !left_out.contains(*name)).collect();
        let waves = Graph::of(&Vec::from_iter(&states(resources))).waves(&chosen);
        waves.iter().map(|wave| wave.iter().map(|&at| resources[at].0).collect()).collect()
    }

    #[test]
    fn dependents_and_children_go_first() {
        let resources = [('a', "", ""), ('b', "", ""), ('c', "", "ab"), ('d', "", "ab"), ('e', "c", ""), ('f', "", "")];
        assert_eq!(waves(&resources, ""), ["e", "dc", "fba"]);
        assert_eq!(waves(&resources, "c"), ["d", "feba"]);
    }

    #[test]
    fn a_cycle_is_broken_at_its_latest_resource() {
        assert_eq!(waves(&[('a', "", "b"), ('b', "", "a")], ""), ["b", "a"]);
    }

    #[test]
    fn a_replaced_resource_is_needed_like_its_replacement() {
        assert_eq!(waves(&[('a', "", ""), ('b', "", "a"), ('a', "", "")], ""), ["b", "aa"]);
    }

    #[test]
    fn to_depend_on_a_component_is_to_depend_on_its_earlier_descendants() {
        let resources = [('A', "", ""), ('B', "A", ""), ('c', "B", ""), ('d', "", "A"), ('e', "A", "")];
        assert_eq!(waves(&resources, ""), ["d", "c", "eB", "A"]);
        let graph = Graph::of(&Vec::from_iter(&states(&resources)));
        assert_eq!(graph.needed_by([3].into_iter()), [true, true, true, true, false]);
        // A child does not need its siblings.
        assert_eq!(graph.needed_by([4].into_iter()), [true, false, false, false, true]);
    }
}
