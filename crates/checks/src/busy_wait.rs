//! A process that used a CPU while it was waiting for our response. That is wasteful, but it holds nothing up.

use model::{
    Finding, Kind, Severity,
    timeline::{History, ProcessRecord},
    units,
};

pub fn findings(history: &History) -> Vec<Finding> {
    let is_stuck =
        |id| history.halts.iter().any(|halt| halt.stuck.process == Some(id) && halt.stuck.kind != Kind::Deadline);
    let warning = |process: &ProcessRecord| {
        let (span, cores) = process.busy_wait?;
        let message = format!(
            "{} stayed busy for at least {} while it waited for a response ({:.0}% of a core)",
            process.name,
            units::time(span),
            cores * 100.0
        );
        let mut finding = Finding::new(Kind::Spin, message).of(process).with_severity(Severity::Warning).with_cause("");
        if process.facts.get("runtime").is_some_and(|runtime| runtime.starts_with("Python")) {
            finding.add_line("Pulumi's Python SDK does this up to version 3.228.");
        }
        Some(finding)
    };
    history.processes.iter().filter(|(id, _)| !is_stuck(**id)).filter_map(|(_, process)| warning(process)).collect()
}

#[cfg(test)]
mod tests {
    use model::{Method, Verdict};

    use crate::{invented::*, stuck};

    #[test]
    fn a_program_that_is_busy_during_a_slow_create_gets_one_warning_and_passes() {
        let mut run = Invented::new();
        let (program, aws) = (run.program(), run.provider("aws"));
        let calls = [run.request(program, Method::RegisterResource, "db"), run.call(aws, Method::Create, "db")];
        for _ in 0..30 {
            run.wait(1, &[(program, BUSY), (aws, IDLE)]);
            assert_eq!(stuck::find(&run.history, run.history.now), None);
            stuck::busy_waits(&run.history, run.history.now).into_iter().for_each(|event| _ = run.record(event));
        }
        let result = run.respond(calls[1]).respond(calls[0]).end_step(false).judge();
        assert_eq!(result.verdict, Verdict::Pass);
        assert_says(&only(result.findings), "program stayed busy for at least 10 s while it waited");
    }
}
