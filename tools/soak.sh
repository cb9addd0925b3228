#!/usr/bin/env bash
# Makes many short runs of healthy providers and programs while a compiler competes for the CPU. Any finding, even a
# warning, is a false alarm and fails it.
#
#   tools/soak.sh [RUNS]   at least this many, shared equally among the scenarios; 1,000 by default
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"

runs=${1:-1000}
[[ $runs =~ ^[1-9][0-9]*$ ]] || die "expected a number of runs, but got: $runs"
scenarios=(scenarios/healthy scenarios/reference/life-cycle.yaml)
out=target/soak
export CGO_ENABLED=0 GOFLAGS="${go_flags[*]}"

cells=$(pulumi_stress list "${scenarios[@]}" | grep -c '^  - ')
repeat=$(((runs + cells - 1) / cells))
rm -rf "$out"
mkdir -p "$out"

# Compiles this project from nothing, again and again, for as long as this script runs.
compile() {
  while kill -0 $$ && cargo check --locked --quiet --target-dir "$out/compiled"; do
    rm -rf "$out/compiled"
  done
}
# Job control gives it a process group of its own, so that its compilers can be ended with it.
set -m
compile < /dev/null > "$out/compiler.log" 2>&1 &
compiler=$!
set +m
trap 'kill -- -"$compiler" 2> /dev/null || true; wait; rm -rf "$out/compiled"' EXIT

status=0
pulumi_stress run "${scenarios[@]}" --repeat "$repeat" --out "$out/results" || status=$?
kill -0 "$compiler" || die "the compiler stopped early: $(cat "$out/compiler.log")"
[[ -f $out/results/result.json ]] || exit "$status"
findings=$(grep -c '"severity":' "$out/results/result.json" || true)
echo "findings in $((repeat * cells)) runs: $findings"
[[ $status -eq 0 && $findings -eq 0 ]]
