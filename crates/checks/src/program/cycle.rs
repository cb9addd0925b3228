//! Finds resources that wait for each other.

use std::collections::VecDeque;

use model::timeline::{Unregistered, Wait};

/// A short cycle of resources, each with its wait for the next. Empty if there is none.
pub fn cycle(all: &[Unregistered]) -> Vec<(usize, &Wait)> {
    let edges = |from: usize| {
        all[from].waits.iter().filter_map(|wait| Some((wait.resource_index().filter(|on| *on < all.len())?, wait)))
    };
    // Remove whatever waits for nothing that is left. A walk through the rest must then reach a cycle.
    let mut waiters = vec![Vec::new(); all.len()];
    (0..all.len()).for_each(|from| edges(from).for_each(|(to, _)| waiters[to].push(from)));
    let mut left: Vec<usize> = (0..all.len()).map(|from| edges(from).count()).collect();
    let mut struck: Vec<usize> = (0..all.len()).filter(|at| left[*at] == 0).collect();
    while let Some(gone) = struck.pop() {
        for &waiter in &waiters[gone] {
            left[waiter] -= 1;
            struck.extend((left[waiter] == 0).then_some(waiter));
        }
    }
    let step = |at: &usize| edges(*at).map(|(to, _)| to).find(|to| left[*to] > 0);
    let mut visited = vec![false; all.len()];
    let mut walk = std::iter::successors(left.iter().position(|count| *count > 0), step);
    let Some(start) = walk.find(|at| std::mem::replace(&mut visited[*at], true)) else { return Vec::new() };

    let mut reached_by = vec![None; all.len()];
    let mut queue = VecDeque::from([start]);
    while let Some(from) = queue.pop_front() {
        for (to, wait) in edges(from) {
            if reached_by[to].is_none() {
                reached_by[to] = Some((from, wait));
                queue.push_back(to);
            }
        }
    }
    let back = |(from, _): &(usize, &Wait)| if *from == start { None } else { reached_by[*from] };
    let mut cycle: Vec<_> = std::iter::successors(reached_by[start], back).collect();
    cycle.reverse();
    cycle
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn members(edges: &[&[usize]]) -> Vec<usize> {
        let resource = |on: &&[usize]| {
            let waits: Vec<_> = on.iter().map(|on| json!({"on": {"kind": "resource", "index": on}})).collect();
            serde_json::from_value(json!({"resource": {"name": "", "type": ""}, "stack": [], "waits": waits})).unwrap()
        };
        cycle(&edges.iter().map(resource).collect::<Vec<_>>()).into_iter().map(|(at, _)| at).collect()
    }

    #[test]
    fn finds_the_cycle_without_what_only_leads_to_it() {
        assert_eq!(members(&[&[1], &[4, 2], &[3], &[1], &[]]), [1, 2, 3]);
        assert_eq!(members(&[&[1, 3], &[2], &[0], &[0]]), [0, 3]);
        assert_eq!(members(&[&[], &[1]]), [1]);
    }

    #[test]
    fn a_diamond_is_no_cycle() {
        assert_eq!(members(&[&[1, 2], &[3], &[3], &[]]), [0; 0]);
    }
}
