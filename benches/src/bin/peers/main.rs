//! Runs the harness beside ghz, a bare tonic client and the Pulumi CLI, and prints the table of docs/performance.md.
//!
//! `peers [ROUNDS [PART...]]`. Each round runs every contender once, so all meet the same machine. Figures are medians.

mod check;
mod deploy;
mod probes;
mod profiling;
mod provider;

use std::env;

use pulumi_stress_benches::{
    measure,
    table::{self, Part, Row},
};

const PARTS: [(&str, Part); 7] = [
    ("small", check::small),
    ("crd", check::crd),
    ("cli", deploy::beside_the_cli),
    ("scale", deploy::scale),
    ("idle", deploy::idle),
    ("probes", probes::cost),
    ("profiling", profiling::cost),
];

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [role, port, file, calls] if role == "bare" => check::bare(port.parse()?, file.as_ref(), calls.parse()?),
        arguments => table::print(&PARTS, arguments),
    }
}
