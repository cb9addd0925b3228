//! Runs batches, and keeps their totals but not their results.

use std::{collections::BTreeMap, path::Path, sync::mpsc, time::Duration};

use model::{
    Error, Finding, Kind, Method, Severity,
    result::RunResult,
    timeline::{History, WorkloadEvent},
    units, urn,
};
use scenario::{Plan, Scenario, Variables};

use super::{
    Request, Totals,
    batch::{Batch, Case, Operation},
    is_same, slow,
};
use crate::{
    sources::run::{Interrupts, Runner},
    store::{self, ResultsFolder},
};

pub struct BatchRunner {
    pub request: Request,
    runner: Runner,
    user_interrupts: Interrupts,
    pub totals: Totals,
    /// For each case of the last batch that the provider got, whether it accepted its first inputs.
    pub tried: BTreeMap<usize, bool>,
    /// Dropping it calls the alarm off.
    alarm: Option<mpsc::Sender<()>>,
}

impl BatchRunner {
    /// Its runs go into the folder `scratch`.
    pub fn new(users: &Runner, request: &Request, scratch: &Path) -> Result<Self, Error> {
        let runner = Runner {
            folder: ResultsFolder::open(scratch)?,
            interrupts: users.interrupts.clone(),
            listener: Box::new(()),
            executable: users.executable.clone(),
            allows_changes: false,
            profile: false,
        };
        Ok(Self {
            request: request.clone(),
            runner,
            user_interrupts: users.interrupts.clone(),
            totals: Totals { slow_types: request.slow_types.clone(), ..Totals::default() },
            tried: BTreeMap::new(),
            alarm: None,
        })
    }

    /// After this long, runs end as they do on Ctrl-C: they clean up first.
    pub fn allow(&mut self, time: Duration) {
        let (token, (alarm, called_off)) = (self.user_interrupts.first.child_token(), mpsc::channel());
        (self.runner.interrupts.first, self.alarm) = (token.clone(), Some(alarm));
        std::thread::spawn(move || {
            if called_off.recv_timeout(time) == Err(mpsc::RecvTimeoutError::Timeout) {
                token.cancel();
            }
        });
    }

    pub fn is_out_of_time(&self) -> bool {
        self.runner.interrupts.happened()
    }

    /// Removes a new `blocked` if its case does end when it is given more time.
    pub fn drop_if_slow(
        &mut self,
        batch: &Batch,
        findings: &mut Vec<Finding>,
        say: &dyn Fn(&str),
    ) -> Result<(), Error> {
        let (time, faults) = (self.request.least_timeout, &self.totals.faults);
        let is_new = |found: &&Finding| !faults.iter().any(|known| is_same(&known.finding, found));
        let blocked = findings.iter().filter(|found| slow::may_be_slow(found) && !time.is_zero()).find(is_new);
        let Some(found) = blocked else { return Ok(()) };
        let (own, name) = (batch.case_of(found), urn::name_of(found.urn.as_deref().unwrap_or_default()));
        let needs_it =
            |case: &Case| self.request.samples.closure([], &Vec::from_iter(&case.inputs)).0.contains_key(name);
        let Some(at) = own.or_else(|| batch.cases.iter().position(needs_it)) else { return Ok(()) };
        let time_given = units::time(model::micros(time));
        say(&format!("{name} is slow or blocked. Trying it again, with up to {time_given} for each call."));
        self.allow(Duration::MAX);
        let (_, history) = self.run_waiting(&batch.with(&batch.cases[at..=at]), time)?;
        if !slow::types(&history).is_empty() {
            // The history may have its type masked.
            self.totals.slow_types.extend(own.map(|at| batch.cases[at].token.clone()));
            findings.retain(|found| !slow::may_be_slow(found));
        }
        Ok(())
    }

    pub fn run(&mut self, batch: &Batch) -> Result<RunResult, Error> {
        Ok(self.run_waiting(batch, Duration::ZERO)?.0)
    }

    /// The result has only the findings that are faults.
    fn run_waiting(&mut self, batch: &Batch, least_timeout: Duration) -> Result<(RunResult, History), Error> {
        let text = yaml::to_string(&batch.document(&self.request));
        let scenario = Scenario::parse("a generated scenario", &text, Path::new("."))?;
        let adjust = |plan: &mut Plan| plan.allow_slow_calls(least_timeout);
        let mut run = self.runner.run_adjusted(&scenario, &Variables::new(), self.request.seed, &adjust)?;
        self.runner.folder.discard(&run)?;
        let history = store::history_of(&run, self.runner.path())?.unwrap_or_default();
        for (method, stats) in &history.methods {
            self.totals.calls.methods.entry(*method).or_default().merge(stats);
        }
        let is_counted = |token: &String| !self.request.least_timeout.is_zero() && self.request.types.contains(token);
        self.totals.slow_types.extend(slow::types(&history).into_iter().filter(is_counted));
        self.tried.clear();
        for fact in history.workload.all() {
            match fact {
                WorkloadEvent::Tried { urn, accepted } => {
                    // A component registers itself before it may fail.
                    batch.own_case(urn).inspect(|at| *self.tried.entry(*at).or_insert(true) &= accepted);
                }
                WorkloadEvent::Refused { method, urn, reason } => {
                    let token = batch.own_case(urn).map_or(urn::type_of(urn), |at| &batch.cases[at].token);
                    let (urn, reason) = (urn.replacen(urn::type_of(urn), token, 1), reason.clone());
                    self.totals.refusals.insert(token.into(), WorkloadEvent::Refused { method: *method, urn, reason });
                }
                _ => {}
            }
        }
        // Why it creates nothing says more than why it refuses some previews.
        if self.totals.refusal.is_none() || batch.operations[0] == Operation::Up {
            let refusals = history.workload.all().filter_map(|fact| match fact {
                WorkloadEvent::Refused { method, reason, .. } => Some((*method, reason.clone())),
                _ => None,
            });
            let likeliest = refusals.min_by_key(|(method, _)| *method != Method::Create);
            self.totals.refusal = likeliest.or(self.totals.refusal.take());
        }
        // Only to save room: the whole scratch folder goes in the end.
        _ = std::fs::remove_dir_all(self.runner.path().join("runs"));
        self.totals.left_behind.append(&mut run.left_behind);
        // With `--strict`, the inputs that we have made up would count against the provider.
        let is_ours = |finding: &Finding| finding.kind == Kind::Contract && finding.process.is_none();
        run.findings
            .retain(|found| found.severity == Severity::Error && found.kind != Kind::Deadline && !is_ours(found));
        Ok((run, history))
    }

    pub fn tally(&mut self, batch: &Batch, run: &RunResult) {
        let (is_out_of_time, totals) = (self.is_out_of_time(), &mut self.totals);
        let is_up = batch.operations[0] == Operation::Up;
        for (case, is_accepted) in self.tried.iter().map(|(at, is_accepted)| (&batch.cases[*at], *is_accepted)) {
            let count =
                |[all, accepted]: [&mut u64; 2]| (*all, *accepted) = (*all + 1, *accepted + u64::from(is_accepted));
            count([&mut totals.cases, &mut totals.accepted]);
            is_up.then(|| count([&mut totals.creates_tried, &mut totals.created]));
            case.is_well_typed.then(|| count(totals.well_typed.each_mut()));
            *totals.types.entry(case.token.clone()).or_default() |= is_accepted;
        }
        // The case that ended the step got no response.
        totals.cases += u64::from(
            run.steps.first().is_some_and(|first| first.failed)
                && !is_out_of_time
                && self.tried.len() < batch.cases.len(),
        );
        totals.why_stopped = run.reason.clone().filter(|_| !is_out_of_time);
    }
}
