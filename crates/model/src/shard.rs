//! Splits a matrix over machines, and notices what did not come back.

use std::{collections::BTreeMap, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::units;

const MOST_SHARDS: usize = 10_000;

/// One part of a command's runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
    /// The same in all shards of one command.
    pub plan: String,
    /// How many runs this shard was to make.
    pub runs: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        match numbers {
            Some((index, count @ ..=MOST_SHARDS)) if (1..=count).contains(&index) => {
                Ok(Self { index, count, plan: String::new(), runs: 0 })
            }
            _ => Err(format!("expected I/N, such as 2/4, with I from 1 to N and N at most {MOST_SHARDS}")),
        }
    }
}

impl Shard {
    /// Keeps this shard's cells. They are dealt out in the order of their labels, so that neither the order of the
    /// arguments nor the place of the checkout matters. A cell's repeats stay together, on one machine.
    pub fn take<Cell>(&mut self, cells: &mut Vec<Cell>, label: impl Fn(&Cell) -> String, repeat: u32) {
        cells.sort_by_cached_key(&label);
        let labels: Vec<_> = cells.iter().map(label).collect();
        self.plan = hex::encode(&Sha256::digest(labels.join("\n"))[..8]);
        *cells = std::mem::take(cells).into_iter().skip(self.index - 1).step_by(self.count).collect();
        self.runs = cells.len() * repeat as usize;
    }
}

/// What is missing, given each shard that is there and the number of runs in it.
pub fn gaps<'a>(shards: impl Iterator<Item = (&'a Shard, usize)>) -> Vec<String> {
    let mut gaps = Vec::new();
    let mut plans: BTreeMap<_, BTreeMap<usize, usize>> = BTreeMap::new();
    for (Shard { index, count, plan, runs }, made) in shards {
        *plans.entry((plan, *count)).or_default().entry(*index).or_default() += 1;
        if made < *runs {
            gaps.push(format!("shard {index}/{count} ended after {made} of {}", units::counted(*runs as u64, "run")));
        }
    }
    for ((plan, count), seen) in &plans {
        // Several nights or targets bring each shard several times.
        let sets = seen.values().copied().max().unwrap_or(0);
        let of_plan = if plans.len() > 1 { format!(" of the matrix {plan}") } else { String::new() };
        for index in 1..=MOST_SHARDS.min(*count) {
            match seen.get(&index).copied().unwrap_or(0) {
                0 => gaps.push(format!("shard {index}/{count}{of_plan} is missing")),
                times if times < sets => {
                    gaps.push(format!(
                        "shard {index}/{count}{of_plan} is missing from {} of {sets} sets",
                        sets - times
                    ));
                }
                _ => {}
            }
        }
    }
    gaps
}
