//! Makes a batch with a fault as small as it can.
//!
//! Proptest tries one simpler value at a time, and each try would cost a launch. Here all the simpler values go into
//! one batch, the smallest first, and the first that shows the fault is the next to be shrunk.

use model::{Error, Finding, tree};
use serde_json::{Value, json};

use super::{
    BatchRunner,
    batch::{Batch, Case, Operation},
    is_same,
};

const MOST_RUNS: usize = 40;

pub struct Shrinker<'a> {
    pub batches: &'a mut BatchRunner,
    pub sought: &'a Finding,
    pub best: Batch,
    pub runs: usize,
}

impl Shrinker<'_> {
    pub fn shrink(mut self) -> Result<Batch, Error> {
        self.isolate()?;
        self.shorten()?;
        while let [case] = &self.best.cases[..] {
            let candidates = self.best.with(&simpler(case, self.batches.request.most_at_once(false)));
            if !self.adopt_first(candidates)? {
                break;
            }
        }
        Ok(self.best)
    }

    /// The faults that `batch` shows; none once there is no time for it.
    fn faults(&mut self, batch: &Batch) -> Result<Vec<Finding>, Error> {
        self.runs += 1;
        if self.runs > MOST_RUNS || self.batches.is_out_of_time() || batch.cases.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.batches.run(batch)?.findings)
    }

    fn adopt(&mut self, batch: Batch) -> Result<bool, Error> {
        let has_it = self.faults(&batch)?.iter().any(|found| is_same(self.sought, found));
        if has_it {
            self.best = batch;
        }
        Ok(has_it)
    }

    /// Adopts the first of the cases that has the fault.
    fn adopt_first(&mut self, mut batch: Batch) -> Result<bool, Error> {
        loop {
            let faults = self.faults(&batch)?;
            if let Some(found) = faults.iter().find(|found| is_same(self.sought, found)) {
                // A fault of no resource in particular is most likely one of them all.
                let Some(at) = batch.case_of(found) else { return self.adopt(batch.with(&batch.cases[..1])) };
                self.best = batch.with(&batch.cases[at..=at]);
                return Ok(true);
            }
            // Another fault may have ended the run early.
            let Some(at) = faults.iter().filter_map(|found| batch.case_of(found)).max() else { return Ok(false) };
            batch.cases.drain(..=at);
        }
    }

    /// Drops the cases that play no part.
    fn isolate(&mut self) -> Result<(), Error> {
        let suspect = self.best.case_of(self.sought).unwrap_or(0);
        self.adopt(self.best.with(&self.best.cases[suspect..=suspect]))?;
        while self.best.cases.len() > 1 {
            let (front, back) = self.best.cases.split_at(self.best.cases.len() / 2);
            let (front, back) = (self.best.with(front), self.best.with(back));
            if !self.adopt(front)? && !self.adopt(back)? {
                break;
            }
        }
        Ok(())
    }

    /// Drops the operations that play no part.
    fn shorten(&mut self) -> Result<(), Error> {
        if let ([case], false) = (&self.best.cases[..], self.best.operations == [Operation::Preview]) {
            let alone = |inputs: &Value| Case { inputs: vec![inputs.clone()], ..case.clone() };
            let cases = case.inputs.iter().filter(|inputs| !inputs.is_null()).map(alone).collect();
            self.adopt_first(Batch { operations: vec![Operation::Preview], cases })?;
        }
        for at in (0..self.best.operations.len()).rev() {
            let mut shorter = self.best.clone();
            shorter.operations.remove(at);
            shorter.cases.iter_mut().for_each(|case| _ = case.inputs.remove(at));
            if Operation::are_possible(&shorter.operations) {
                self.adopt(shorter)?;
            }
        }
        Ok(())
    }
}

/// Up to `most` cases that are simpler than `case` in one operation's inputs, the smallest first.
fn simpler(case: &Case, most: usize) -> Vec<Case> {
    let mut cases = Vec::new();
    for (at, inputs) in case.inputs.iter().enumerate().filter(|(_, inputs)| !inputs.is_null()) {
        for reduced in reductions(inputs).into_iter().filter(|reduced| reduced != inputs) {
            let mut case = case.clone();
            case.inputs[at] = reduced;
            cases.push(case);
        }
    }
    cases.sort_by_cached_key(|case| {
        let text = json!(case.inputs).to_string();
        (text.len(), text)
    });
    cases.dedup();
    // The largest drop just one thing, and are the likeliest to keep the fault.
    if cases.len() > most {
        cases.drain(most / 2..cases.len() - most / 2);
    }
    cases
}

fn reductions(inputs: &Value) -> Vec<Value> {
    let mut reduced = vec![json!({})];
    for (place, value) in tree::places(inputs) {
        let in_function = place.pointer.split('/').any(|key| key.starts_with("fn::") && key != "fn::secret");
        if in_function {
            let half = value.as_u64().filter(|size| *size > 2).map(|size| size / 2);
            reduced.extend(half.map(|half| place.replaced(inputs, half.into())));
            continue;
        }
        reduced.extend(value.get("fn::secret").map(|plain| place.replaced(inputs, plain.clone())));
        let steps: Vec<_> =
            place.pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
        reduced.extend([true, false].map(|keep| filtered(inputs, &steps, keep)));
    }
    reduced
}

/// `value` with only what is at the end of `steps`, or with all but that.
fn filtered(value: &Value, steps: &[String], keep: bool) -> Value {
    let Some((step, rest)) = steps.split_first() else { return value.clone() };
    let member = |key: &str, member: &Value| match key == step {
        true => (keep || !rest.is_empty()).then(|| filtered(member, rest, keep)),
        false => (!keep).then(|| member.clone()),
    };
    match value {
        Value::Array(items) => {
            items.iter().enumerate().filter_map(|(at, item)| member(&at.to_string(), item)).collect()
        }
        Value::Object(fields) => fields.iter().filter_map(|(key, field)| Some((key, member(key, field)?))).collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_kept_alone_dropped_or_revealed_and_a_function_stays_whole() {
        let reduced = reductions(&json!({"a": [1, {"fn::secret": 2}], "b": {"fn::unknown": {}}}));
        for wanted in
            [json!({"a": [1]}), json!({"b": {"fn::unknown": {}}}), json!({"a": [1, 2], "b": {"fn::unknown": {}}})]
        {
            assert!(reduced.contains(&wanted), "{wanted}");
        }
        assert!(!reduced.iter().any(|inputs| inputs["b"] == json!({})));
    }
}
