//! Measures how the harness's own cost grows with its work, and prints the table of docs/performance.md.
//!
//! `scale [ROUNDS [PART...]]`. Figures are medians. A new part is a function that gives rows, and one line in `PARTS`.

mod engine;
mod runs;
mod secrets;

use pulumi_stress_benches::table::{self, Part};

const PARTS: &[(&str, Part)] = &[
    // First, since it reads the highest peak of all processes so far.
    ("million", engine::million),
    ("replacements", engine::replacements),
    ("providers", engine::providers),
    ("repeats", runs::repeats),
    ("many-secrets", secrets::many),
    ("secret-keys", secrets::keys),
    ("large-secret", secrets::large),
];

fn main() -> anyhow::Result<()> {
    table::print(PARTS, &Vec::from_iter(std::env::args().skip(1)))
}
