//! One run on the page. With only `result.json` it has its findings and tables; its events add the charts.

use std::{fs::File, io::Read, path::Path};

use minijinja::{Value, context};
use model::{
    Finding,
    result::RunResult,
    text::{clipped, one_line, printable},
    timeline::{History, Record},
    units,
};

use super::{charts, flame, timeline::Timeline};
use crate::{
    analyses,
    report::{figures, load, summary, time},
    store::saved::{self, Saved},
};

const MOST_EVIDENCE_BYTES: u64 = 64 << 10;
const LONGEST_MESSAGE: usize = 20_000;

pub fn view(run: &RunResult, saved: &Saved, is_charted: bool, has_flames: bool) -> Value {
    let folder = saved.folder_of(run).filter(|_| is_charted);
    let timeline = match &folder {
        Some(folder) => Timeline::read(folder, (run.seconds * 1e6) as u64).map_err(|error| format!("{error:#}")),
        None if is_charted => Err("its events were not kept".to_owned()),
        None => Err("the report has too many runs; make one of this folder alone".to_owned()),
    };
    let history = timeline.as_ref().ok().map(|timeline| &timeline.history);
    let flames = run.processes.iter().filter(|_| has_flames).filter_map(|one| analyses::flame::of_run(run, &one.name));
    context! {
        title => summary::title(run),
        verdict => summary::Shown::of(run).word(),
        kinds => summary::kinds(run),
        resources => summary::resources(run),
        findings => Vec::from_iter(run.findings.iter().map(|one| finding(one, folder.as_deref()))),
        remarks => Vec::from_iter(summary::remarks(run).iter().map(|line| line.trim().to_owned())),
        tables => figures::tables(run),
        time => time::explanations(run),
        hottest => figures::hottest(&run.processes),
        flames => Vec::from_iter(flames.filter_map(|one| flame::view(&one))),
        loads => Vec::from_iter(run.loads.iter().map(|one| context! { table => load::table(one), remarks => load::remarks(one) })),
        timeline => timeline.as_ref().ok().map(|timeline| timeline.view(&run.time.critical_path)),
        no_timeline => timeline.as_ref().err().map(|why| one_line(why)),
        latencies => history.and_then(latencies),
        messages => history.map(messages).unwrap_or_default(),
    }
}

fn finding(finding: &Finding, folder: Option<&Path>) -> Value {
    let places = [("at", &finding.site), ("resource", &finding.urn), ("property", &finding.path)];
    let places =
        places.into_iter().filter_map(|(name, place)| Some((name, one_line(&clipped(place.as_ref()?, 2_000)))));
    let file = |name: &String| Some((one_line(name), evidence(&saved::within(folder?, name)?)?));
    context! {
        label => summary::label(finding),
        tone => if finding.expected { "expected".to_owned() } else { finding.severity.to_string() },
        headline => summary::headline(finding),
        details => finding.message.split_once('\n').map(|(_, rest)| printable(&clipped(rest, LONGEST_MESSAGE))),
        places => Vec::from_iter(places),
        evidence => Vec::from_iter(finding.evidence.iter().filter_map(file)),
    }
}

fn evidence(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MOST_EVIDENCE_BYTES).read_to_end(&mut bytes).ok()?;
    let rest = if bytes.len() as u64 == MOST_EVIDENCE_BYTES { "\n… the rest is in the run's folder" } else { "" };
    Some(printable(&String::from_utf8_lossy(&bytes)) + rest)
}

fn latencies(history: &History) -> Option<Value> {
    let methods = history.methods.iter().filter(|(name, stats)| stats.calls > 0 && !name.is_setup_or_shutdown());
    methods.clone().next()?;
    let decades @ (low, high) = charts::decades(methods.clone().map(|(_, stats)| &stats.latency));
    Some(context! {
        rows => Vec::from_iter(methods.map(|(name, stats)| (one_line(name.name()), charts::histogram(&stats.latency, decades)))),
        ticks => Vec::from_iter((low..=high).map(|decade| units::time(10u64.saturating_pow(decade)))),
    })
}

/// Where the bytes of the largest request and of the largest response are.
fn messages(history: &History) -> Vec<Value> {
    let largest = |noun: &str| {
        let records = history.methods.iter().filter_map(|(method, stats)| {
            let traffic = if noun == "request" { &stats.request } else { &stats.response };
            Some((method, traffic.largest.as_ref().filter(|r| r.shape().is_some_and(|shape| !shape.parts.is_empty()))?))
        });
        let (method, record) = records.max_by_key(|(_, record)| record.size.bytes)?;
        let (under, parts) = parts(record);
        Some(context! {
            title => one_line(&format!("Largest {noun}: {method}, {}", units::bytes(record.size.bytes))),
            urn => record.urn.as_deref().map(one_line),
            under => one_line(&under),
            parts,
        })
    };
    ["request", "response"].into_iter().filter_map(largest).collect()
}

/// The path that all the parts are under, and the parts without it.
fn parts(record: &Record) -> (String, Vec<Value>) {
    let mut parts = record.shape().map(|shape| shape.parts.clone()).unwrap_or_default();
    let first = parts.first().map(|(path, _)| path.clone()).unwrap_or_default();
    let mut prefixes = first.rmatch_indices('.').map(|(dot, _)| &first[..=dot]).filter(|prefix| !prefix.contains('"'));
    let under = prefixes.find(|prefix| parts.len() > 1 && parts.iter().all(|(path, _)| path.starts_with(prefix)));
    let under = under.unwrap_or_default();
    parts.iter_mut().for_each(|(path, _)| path.replace_range(..under.len(), ""));
    let rest = parts.iter().fold(record.size.bytes, |rest, (_, bytes)| rest.saturating_sub(*bytes));
    parts.extend((rest > 0).then(|| ("(the rest of the message)".to_owned(), rest)));
    let part = |(path, bytes): (String, u64)| {
        let share = format!("{:.1}", 100.0 * bytes as f64 / record.size.bytes.max(1) as f64);
        context! { path => one_line(&clipped(&path, 400)), size => units::bytes(bytes), share }
    };
    (under.trim_end_matches('.').to_owned(), parts.into_iter().map(part).collect())
}
