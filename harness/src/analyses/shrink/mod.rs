//! Makes a scenario as small as it can be while it still shows the same finding.

mod bundle;
mod reduce;
mod stand_ins;
mod summary;

use std::{
    cell::OnceCell,
    collections::HashSet,
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Context;
use bundle::Bundle;
pub use bundle::SCENARIO_FILE;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
pub use summary::SUMMARY_FILE;

use cache::download;
use checks::{
    identity::{self, Across},
    search::{self, main_finding},
};
use model::{Error, Finding, Kind, result::RunResult, units};
use scenario::{Scenario, Variables};
use secrets::Secrets;

use crate::{
    sources::run::{Interrupts, Runner},
    store,
    store::{RESULT_FILE, Results, ResultsFolder},
};

/// The most runs that a scenario gets to show a flaky fault.
const MOST_TRIES: u32 = 10;
/// Repeats of the original, to learn how often it fails, stop after this long.
const CALIBRATION: Duration = Duration::from_secs(15);

pub struct Request<'a> {
    pub scenario: &'a Scenario,
    /// The first that shows a finding is shrunk.
    pub cells: Vec<Variables>,
    pub seed: u64,
    pub budget: Duration,
}

/// The smallest reproduction so far.
pub struct Shrunk {
    tree: Value,
    pub run: RunResult,
    pub bytes_before: u64,
    pub bytes: u64,
    pub runs: u32,
    /// Of the original's runs, how many there were and how many showed the finding.
    pub reproduced: (u32, u32),
    /// No edit was left to try.
    pub finished: bool,
}

enum Stop {
    /// Out of time, or interrupted.
    Early,
    Failed(Error),
}

impl<T: Into<Error>> From<T> for Stop {
    fn from(error: T) -> Self {
        Self::Failed(error.into())
    }
}

struct Shrinker<'a> {
    /// Runs candidates, into a scratch folder.
    trials: Runner,
    scratch_copy: &'a Path,
    out: &'a mut ResultsFolder,
    say: &'a dyn Fn(&str),
    bundle: Bundle,
    secrets: Secrets,
    /// The copies in the results folder have stand-ins, which those that are run have not.
    files_had_secrets: bool,
    sought: Finding,
    best: Shrunk,
    tries: u32,
    /// The original's.
    spin_limit: OnceCell<Duration>,
    refused: HashSet<[u8; 32]>,
}

/// Leaves the best reproduction in the runner's folder, at every moment. None if the scenario shows no finding; its
/// runs are then in the runner's results.
pub fn shrink(runner: &mut Runner, request: &Request, say: &dyn Fn(&str)) -> Result<Option<Shrunk>, Error> {
    // The candidates in it have the real secrets.
    let scratch = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir();
    let scratch = scratch.context("cannot make a temporary folder")?;
    // An edit may remove the mark that made a value a secret, so what one run has learnt holds for all.
    let secrets = runner.folder.secrets.insert(Secrets::default()).clone();
    let scratch_copy = scratch.path().join("copy");
    let interrupts = Interrupts { first: runner.interrupts.first.child_token(), ..runner.interrupts.clone() };
    let (timer, budget) = (interrupts.first.clone(), request.budget);
    std::thread::spawn(move || (std::thread::sleep(budget), timer.cancel()));

    let Some((cell, run, tries)) = first_failure(runner, request, &interrupts, say)? else { return Ok(None) };
    let sought = main_finding(&run).cloned().expect("it failed");
    let (bundle, tree) = Bundle::pack(request.scenario, pinned(request.scenario, cell), true)?;
    refuse_to_overwrite(&bundle, request.scenario, runner.path())?;
    let mut folder = ResultsFolder::open(&scratch.path().join("trials"))?;
    folder.secrets = Some(secrets.clone());
    let trials = Runner {
        profile: false,
        folder,
        interrupts,
        listener: Box::new(()),
        executable: runner.executable.clone(),
        allows_changes: runner.allows_changes,
    };
    let best = Shrunk { tree, run, bytes_before: 0, bytes: 0, runs: tries, reproduced: (tries, 1), finished: false };
    let mut shrinker = Shrinker {
        trials,
        scratch_copy: &scratch_copy,
        out: &mut runner.folder,
        say,
        bundle,
        secrets,
        files_had_secrets: false,
        sought,
        best,
        tries: 1,
        spin_limit: OnceCell::new(),
        refused: HashSet::new(),
    };
    match shrinker.work(request.scenario, cell) {
        Ok(()) => shrinker.best.finished = true,
        Err(Stop::Early) => {}
        Err(Stop::Failed(error)) => return Err(error),
    }
    shrinker.save()?;
    Ok(Some(shrinker.best))
}

/// A finding that the scenario expects must also keep the text that it expects.
fn is_same_fault(sought: &Finding, other: &Finding) -> bool {
    identity::is_same(sought, other, Across::Inputs) && (other.expected || !sought.expected)
}

/// The first cell that shows a finding, its run, and how many seeds that took.
fn first_failure<'a>(
    runner: &mut Runner,
    request: &'a Request,
    time: &Interrupts,
    say: &dyn Fn(&str),
) -> Result<Option<(&'a Variables, RunResult, u32)>, Error> {
    for tries in 1..=MOST_TRIES {
        for cell in request.cells.iter().take_while(|_| !time.happened()) {
            let run = runner.run(request.scenario, cell, request.seed.wrapping_add(u64::from(tries - 1)))?;
            runner.folder.store(&run)?;
            if main_finding(&run).is_some() {
                return Ok(Some((cell, run, tries)));
            } else if run.reason.is_some() {
                return Ok(None);
            }
            say(&format!("no finding with seed {}", run.seed));
        }
    }
    Ok(None)
}

/// The scenario with one cell's values in place of its matrix, and its name and steps spelt out.
fn pinned(scenario: &Scenario, cell: &Variables) -> Value {
    let mut document = scenario.document();
    cell.iter().for_each(|(name, value)| document["variables"][name] = scenario.spelt(name, value));
    scenario.mark_secret_values(&mut document);
    document["name"] = scenario.name().into();
    if let Some(keys) = document.as_object_mut() {
        keys.shift_remove("matrix");
        keys.entry("steps").or_insert(json!(["preview", "up", "up", "destroy"]));
    }
    document
}

/// Files in the folder are ours to replace only if an earlier shrink wrote them.
fn refuse_to_overwrite(bundle: &Bundle, scenario: &Scenario, out: &Path) -> Result<(), Error> {
    let earlier = fs::read_to_string(out.join(SUMMARY_FILE)).unwrap_or_default();
    let is_source = out.canonicalize().ok() == scenario.dir().canonicalize().ok();
    let is_ours = |name: &str| !is_source && summary::lists(&earlier, name);
    match bundle
        .files()
        .chain([SUMMARY_FILE])
        .find(|name| *name != RESULT_FILE && out.join(name).exists() && !is_ours(name))
    {
        Some(name) => Err(Error::BadInput(format!(
            "{} would be overwritten: choose another folder with --out",
            out.join(name).display()
        ))),
        None => Ok(()),
    }
}

impl Shrinker<'_> {
    fn work(&mut self, scenario: &Scenario, cell: &Variables) -> Result<(), Stop> {
        self.unpack()?;
        if !self.calibrate()? {
            (self.bundle, self.best.tree) = Bundle::pack(scenario, pinned(scenario, cell), false)?;
            self.unpack()?;
            if !self.calibrate()? {
                let problem =
                    "the finding does not show again once the scenario and its files are copied to another folder";
                return Err(Error::Inconclusive(problem.into()).into());
            }
        }
        let without_secrets = stand_ins::tree(self.best.tree.clone(), &self.secrets.masker());
        reduce::Judge::attempt(self, without_secrets, false)?;
        loop {
            let before = self.best.tree.clone();
            reduce::round(self)?;
            if self.best.tree == before {
                return Ok(());
            }
        }
    }

    fn unpack(&mut self) -> Result<(), Error> {
        fs::create_dir_all(self.scratch_copy).context("cannot make a temporary folder")?;
        self.bundle.unpack(self.scratch_copy, &|text| text.to_owned())?;
        let without_secrets = |text: &str| stand_ins::text(text, &self.secrets.masker());
        self.files_had_secrets = self.bundle.unpack(self.out.path(), &without_secrets)?;
        self.best.bytes_before = self.bundle.write(&self.best.tree, self.scratch_copy)?;
        self.save()
    }

    /// Learns how often the fault shows, and from that how many runs must miss it before a candidate is refused.
    fn calibrate(&mut self) -> Result<bool, Stop> {
        let (began, tree) = (Instant::now(), self.best.tree.clone());
        let (mut runs, mut hits) = (0, 0);
        while runs < MOST_TRIES && (hits == 0 || runs < 5 && began.elapsed() < CALIBRATION) {
            hits += u32::from(self.run(&tree, runs)?.is_some());
            runs += 1;
        }
        if hits > 0 {
            self.best.reproduced = (self.best.reproduced.0 + runs, self.best.reproduced.1 + hits);
            let missed = 1.0 - f64::from(self.best.reproduced.1) / f64::from(self.best.reproduced.0);
            // Enough that a candidate as flaky as the original is wrongly refused one time in twenty.
            self.tries = (0.05f64.ln() / missed.ln()).ceil().clamp(1.0, MOST_TRIES.into()) as u32;
            let (runs, hits) = self.best.reproduced;
            (self.say)(&format!(
                "{} shows in {hits} of {runs} runs; a candidate gets {}",
                self.sought.kind,
                units::counted(self.tries.into(), "run")
            ));
        }
        Ok(hits > 0)
    }

    /// The run, if it shows the finding. A candidate that is no valid scenario shows nothing.
    fn run(&mut self, tree: &Value, round: u32) -> Result<Option<RunResult>, Stop> {
        self.bundle.write(tree, self.scratch_copy)?;
        let seed = self.best.run.seed.wrapping_add(round.into());
        let run = Scenario::load(self.scratch_copy.join(SCENARIO_FILE))
            .and_then(|scenario| self.trials.run(&scenario, &Variables::new(), seed));
        let run = match run {
            Err(Error::BadInput(_)) => return Ok(None),
            run => run?,
        };
        self.trials.folder.discard(&run)?;
        self.best.runs += 1;
        run.left_behind
            .iter()
            .filter(|left| left.id.is_some())
            .for_each(|left| (self.say)(&format!("left behind: {}", left.urn)));
        if self.trials.interrupts.happened() {
            return Err(Stop::Early);
        }
        Ok(run.findings.iter().any(|finding| is_same_fault(&self.sought, finding)).then_some(run))
    }

    /// A spin must be one on any machine, not only on this one today. So the limit grows by as much as the spinner was
    /// last starved of CPU, and doubles for an edit that moves towards the threshold.
    fn with_margin(&self, mut tree: Value, by_degree: bool) -> Result<Value, Error> {
        if self.sought.kind == Kind::Spin {
            let history = store::history_of(&self.best.run, self.out.path())?.unwrap_or_default();
            let spin = *self.spin_limit.get_or_init(|| history.info.limits.spin);
            let cores = history.halts.first().and_then(|halt| halt.stuck.cores).unwrap_or(1.0).clamp(0.1, 1.0);
            let limit = spin.mul_f64(if by_degree { 2.0 } else { 1.0 } / cores);
            tree["scenario"]["limits"]["spin"] = format!("{}ms", limit.as_millis()).into();
        }
        Ok(tree)
    }

    fn save(&mut self) -> Result<(), Error> {
        let out = self.out.path().to_owned();
        let without_secrets = stand_ins::tree(self.best.tree.clone(), &self.secrets.masker());
        let is_untested = self.files_had_secrets || without_secrets != self.best.tree;
        self.best.bytes = self.bundle.write(&without_secrets, &out)?;
        self.best.run = search::judge(self.best.run.clone(), |finding| is_same_fault(&self.sought, finding));
        crate::store::replace_file(
            &out.join(SUMMARY_FILE),
            summary::render(&self.best, &self.sought, &self.bundle, &out, is_untested).as_bytes(),
        )?;
        self.out.replace(Results { runs: vec![self.best.run.clone()], ..Results::new() })
    }

    /// Copies a trial's events and evidence out of the scratch folder, over those of the last that was kept.
    fn adopt(&mut self, mut run: RunResult) -> anyhow::Result<()> {
        let from = self.trials.path().join(run.folder.take().unwrap_or_default());
        run.folder = self.best.run.folder.clone();
        let to = self.out.path().join(run.folder.as_deref().context("the run has no folder")?);
        fs::remove_dir_all(&to)?;
        for file in download::files_under(&from)? {
            let target = to.join(file.strip_prefix(&from)?);
            fs::create_dir_all(target.parent().unwrap_or(&to))?;
            fs::copy(file, target)?;
        }
        self.best.run = run;
        Ok(())
    }
}

impl reduce::Judge for Shrinker<'_> {
    type Stop = Stop;

    fn best(&self) -> &Value {
        &self.best.tree
    }

    fn attempt(&mut self, candidate: Value, by_degree: bool) -> Result<bool, Stop> {
        if candidate == self.best.tree || !self.refused.insert(Sha256::digest(candidate.to_string()).into()) {
            return Ok(false);
        }
        let tried = self.with_margin(candidate.clone(), by_degree)?;
        for round in 0..self.tries {
            if let Some(run) = self.run(&tried, round)? {
                self.best.tree = candidate;
                self.adopt(run).with_context(|| format!("cannot write to {}", self.out.path().display()))?;
                self.save()?;
                (self.say)(&format!(
                    "{} after {}",
                    units::bytes(self.best.bytes),
                    units::counted(self.best.runs.into(), "run")
                ));
                return Ok(true);
            }
        }
        Ok(false)
    }
}
