//! Holds providers to the rules that need no extra call. docs/rules.md lists them.

mod diffs;
mod previews;
mod secrets;

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::{AtomicBool, Ordering},
};

pub use diffs::{Asked, changed_paths};
use model::{Finding, Method, Rule, Severity, Waiver, text::clipped, timeline::EventKind, urn};
use parking_lot::Mutex;
use recorder::Recorder;
use scenario::Plan;

use super::{Failed, plugin::Plugin};

/// The findings of one rule that are recorded. A history keeps only so many, and needs room for the other rules.
const MOST_FINDINGS: usize = 10;
/// The calls in which a provider may turn inputs down.
const REFUSABLE: [Method; 7] =
    [Method::Configure, Method::Check, Method::Diff, Method::Create, Method::Read, Method::Update, Method::Construct];

/// A finding's `urn` and `path`.
type Place = [Option<String>; 2];

/// Lasts for a run.
pub struct Audit {
    recorder: Recorder,
    waivers: Vec<Waiver>,
    /// The scenario's `allow_refusals`.
    pub allows_refusals: bool,
    /// A `conform` step is under way.
    conforming: AtomicBool,
    /// Refusals are what the calls are for, so they are not even noted.
    probing: AtomicBool,
    /// The resources and properties that have a finding, by rule and by whether it is waived.
    found: Mutex<HashMap<(Rule, bool), HashSet<Place>>>,
    /// Each method with the types that it has refused, and with its reasons.
    noted_refusals: Mutex<HashSet<(Method, String)>>,
    secrets: Mutex<secrets::Watched>,
    claims: Mutex<HashMap<urn::Urn, previews::Claim>>,
}

/// Keeps one of the audit's switches on.
pub struct Switched<'a>(&'a AtomicBool);

impl<'a> Switched<'a> {
    fn on(switch: &'a AtomicBool) -> Self {
        switch.store(true, Ordering::Relaxed);
        Self(switch)
    }
}

impl Drop for Switched<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

impl Audit {
    pub fn new(plan: &Plan, recorder: &Recorder) -> Self {
        Self {
            recorder: recorder.clone(),
            waivers: plan.waivers.clone(),
            allows_refusals: plan.allows_refusals,
            conforming: false.into(),
            probing: false.into(),
            found: Mutex::default(),
            noted_refusals: Mutex::default(),
            secrets: Mutex::default(),
            claims: Mutex::default(),
        }
    }

    pub fn conform(&self) -> Switched<'_> {
        Switched::on(&self.conforming)
    }

    pub fn probe(&self) -> Switched<'_> {
        Switched::on(&self.probing)
    }

    pub fn is_conforming(&self) -> bool {
        self.conforming.load(Ordering::Relaxed)
    }

    /// Whether a refusal only takes its resource out of the step.
    pub fn is_lenient(&self) -> bool {
        self.allows_refusals || self.is_conforming()
    }

    pub fn may_refuse(&self, method: Method) -> bool {
        self.is_lenient() && REFUSABLE.contains(&method) || self.allows_refusals && method == Method::Delete
    }

    /// Tells the reader of a refusal that is no fault, unless that method has refused that type, or said the same, before.
    pub fn note_refusal(&self, method: Method, urn: &str, reason: &str) {
        if self.probing.load(Ordering::Relaxed) {
            return;
        }
        let (type_token, mut noted) = (urn::type_of(urn), self.noted_refusals.lock());
        if noted.insert((method, type_token.into())) && noted.insert((method, clipped(reason, 300))) {
            let reason = self.recorder.mask(reason).split_whitespace().collect::<Vec<_>>().join(" ");
            let text =
                format!("{method} of {} ({type_token}) was refused: {}", urn::name_of(urn), clipped(&reason, 300));
            self.recorder.record(EventKind::Note { text });
        }
    }

    /// Whether a rule has been broken at this property, by any resource.
    pub fn has_found(&self, rule: Rule, path: Option<&str>) -> bool {
        let found = self.found.lock();
        let mut places = found.iter().filter(|((broken, _), _)| *broken == rule).flat_map(|(_, places)| places);
        places.any(|[_, known]| known.as_deref() == path)
    }

    /// Records that `package` has broken a rule, unless that is known already. Gives the message.
    fn report(
        &self,
        rule: Rule,
        package: &str,
        method: Option<Method>,
        place: (&str, Option<String>),
        problem: &str,
    ) -> String {
        let message = format!("{package} {problem}");
        let mut finding = Finding::new(rule.kind(), &message)
            .with_rule(Some(rule))
            .with_severity(rule.severity())
            .with_process(Some(package.into()))
            .with_method(method)
            .with_urn(Some(place.0.into()))
            .with_path(place.1.map(|path| self.recorder.mask(&path)));
        if let Some(waiver) = self.waivers.iter().find(|waiver| waiver.covers(&finding)) {
            (finding.severity, finding.waived) = (Severity::Warning, Some(waiver.reason.clone()));
        }
        let mut found = self.found.lock();
        let known = found.entry((rule, finding.waived.is_some())).or_default();
        if known.len() <= MOST_FINDINGS && known.insert([finding.urn.clone(), finding.path.clone()]) {
            self.recorder.record(if known.len() <= MOST_FINDINGS {
                EventKind::Fault(Box::new(finding))
            } else {
                EventKind::Note { text: format!("{rule} was broken more often than the {MOST_FINDINGS} times listed") }
            });
        }
        message
    }
}

impl Plugin {
    /// Records a broken rule. Where Pulumi's engine would fail the operation over it, pass the result on.
    pub fn breach(&self, rule: Rule, method: Method, urn: &str, path: Option<String>, problem: &str) -> Failed {
        Failed::Recorded(self.audit.report(rule, &self.package, Some(method), (urn, path), problem))
    }
}
