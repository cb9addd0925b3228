#!/usr/bin/env bash
# Measures how often `compare` raises a false alarm on this machine, and how often it names a function that does 25% more
# work, in a Go and a Node provider. Each side's five runs are made in one block, as on different nights, which is harder
# than taking turns.
#
#   tools/sensitivity.sh [PACKAGE...]   gomemory and memory by default; ROUNDS=N, 20 by default
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"

rounds=${ROUNDS:-20}
[[ $# -gt 0 ]] || set -- gomemory memory
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# measure FOLDER PERCENT
measure() {
  pulumi_stress run "$scratch/scenario.yaml" --set "work=$2" --repeat 5 --profile --out "$scratch/$1" > "$scratch/log" 2>&1 ||
    die "a run failed: $(cat "$scratch/log")"
}

# Compares a folder with the baseline. Prints the number of regressions, and the first function that is named, if any.
compare() {
  pulumi_stress compare "$scratch/base" "$scratch/$1" --out "$scratch/compared" > "$scratch/log" 2>&1 || [[ $? == 1 ]] ||
    die "a comparison failed: $(cat "$scratch/log")"
  python3 - "$scratch/compared/result.json" << 'PYTHON'
import json, sys

[cell] = json.load(open(sys.argv[1]))["comparisons"]
functions = [cause["name"] for cause in cell.get("causes", []) if cause["kind"] == "function"]
print(sum(metric["outcome"] == "regression" for metric in cell["metrics"]), *functions[:1])
PYTHON
}

status=0
for package; do
  need "pulumi-resource-$package" "run tools/build.sh pulumi-resource-$package"
  cat > "$scratch/scenario.yaml" << END
version: 1
variables: {work: 100}
parallel: 1
providers: {$package: {env: {MEMORY_FAULT: work, MEMORY_WORK: "\${work}"}}}
resources: {items: {type: "$package:index:Item", count: ${ITEMS:-40}}}
steps: [up]
END
  alarms=0 misnamed=0 caught=0 named=0
  measure same 100
  for round in $(seq "$rounds"); do
    # What was compared with the last baseline is the next one.
    rm -rf "$scratch/base"
    mv "$scratch/same" "$scratch/base"
    measure slower 125
    measure same 100
    same=$(compare same)
    slower=$(compare slower)
    [[ $same == 0* ]] || alarms=$((alarms + 1))
    [[ $same != *" "* ]] || misnamed=$((misnamed + 1))
    [[ $slower == 0* ]] || caught=$((caught + 1))
    [[ $slower != *"checksum at "* ]] || named=$((named + 1))
    echo "$package, round $round: against itself: $same; with more work: $slower"
  done
  echo "$package against itself: a regression in $alarms of $rounds, a function named in $misnamed"
  echo "$package with more work: a regression in $caught of $rounds, the function named first in $named"
  [[ $((alarms + misnamed)) -eq 0 && $((named * 10)) -ge $((rounds * 9)) ]] || status=1
done
exit "$status"
