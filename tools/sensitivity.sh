#!/usr/bin/env bash
# Measures how often `compare` raises a false alarm on this machine, and how often it catches 25% more CPU per call.
# Each side's five runs are made in one block, as on different nights, which is harder than taking turns.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"

rounds=${ROUNDS:-20}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cat > "$scratch/scenario.yaml" << 'END'
version: 1
variables: {cpu: 8ms}
providers: {reference: {builtin: reference, config: {cpu: "${cpu}"}}}
resources: {things: {type: "reference:index:Thing", count: 12}}
steps: [up]
END

measure() {
  pulumi_stress run "$scratch/scenario.yaml" --set "cpu=$2" --repeat 5 --out "$scratch/$1" > "$scratch/log" 2>&1 ||
    die "a run failed: $(cat "$scratch/log")"
}

# Prints the regressions of one folder against the baseline.
regressions() {
  pulumi_stress compare "$scratch/base" "$scratch/$1" --out "$scratch/$1" > "$scratch/log" || [[ $? == 1 ]] ||
    die "a comparison failed: $(cat "$scratch/log")"
  sed -n 's/  */ /g; /^ .* regression /p' "$scratch/log"
}

alarms=0 caught=0
for round in $(seq "$rounds"); do
  measure same 8ms
  measure base 8ms
  measure slower 10ms
  same=$(regressions same)
  slower=$(regressions slower)
  [[ -z $same ]] || alarms=$((alarms + 1))
  [[ $slower != *"reference CPU"* ]] || caught=$((caught + 1))
  echo "round $round: itself:${same:- none}; slower:${slower:- none}" | tr '\n' ';' | sed 's/;$//'
  echo
done
echo "false alarms against itself: $alarms of $rounds"
echo "25% more CPU per call caught: $caught of $rounds"
[[ $alarms -eq 0 && $((caught * 20)) -ge $((rounds * 19)) ]]
