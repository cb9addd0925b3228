#!/usr/bin/env bash
# Runs the nightly matrix. docs/nightly.md describes it and the variables below.
#
#   tools/nightly.sh run [ARGUMENT...]     judge it against the baselines, and write the reports
#   tools/nightly.sh renew [ARGUMENT...]   replace the baselines in results/, if every run passes
#
# The arguments go to `pulumi-stress run`.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"

out=${OUT:-pulumi-stress-results/nightly}
case $(uname -sm) in
  "Linux x86_64") native=x86_64-unknown-linux-gnu ;;
  "Linux aarch64") native=aarch64-unknown-linux-gnu ;;
  "Darwin arm64") native=aarch64-apple-darwin ;;
  *) die "the nightly matrix has no target for $(uname -sm)" ;;
esac
targets=("$native")
if [[ $native == x86_64-* && ${EMULATE:-yes} != no ]]; then
  need qemu-aarch64 "install the package qemu-user, or leave aarch64 out with EMULATE=no"
  targets+=(aarch64-unknown-linux-gnu)
fi

# run_on TARGET [ARGUMENT...]. Of a foreign target there is only the real provider: the built-in ones are the harness.
run_on() {
  local scenarios=scenarios/nightly bin=$tools/bin
  if [[ $1 == "$native" ]]; then
    tools/build.sh pulumi-resource-kubernetes || return 3
  else
    GOARCH=arm64 tools/build.sh pulumi-resource-kubernetes || return 3
    scenarios=scenarios/nightly/kubernetes.yaml bin=$tools/arm64/bin
  fi
  PATH=$bin:$PATH pulumi_stress run "$scenarios" --repeat "${REPEAT:-5}" --out "$out/$1" "${@:2}"
}

run() {
  local target folder baseline folders=() status=0
  for target in "${targets[@]}"; do
    baseline=
    for folder in results "${BASELINE:-results}"; do
      [[ ! -f $folder/$target/result.json ]] || baseline=$folder/$target
    done
    # A failure outranks a run that could not tell.
    run_on "$target" ${baseline:+--baseline "$baseline"} "$@" || case $? in
      1) status=1 ;;
      3) status=$((status == 1 ? 1 : 3)) ;;
      *) exit ;;
    esac
    folders+=("$out/$target")
  done
  # The reports of a shard are left to whoever has all the shards.
  if [[ " $* " != *" --shard"* ]]; then
    pulumi_stress report "${folders[@]}" --format html > "$out/report.html"
    pulumi_stress report "${folders[@]}" --format markdown > "$out/report.md"
    pulumi_stress report "${folders[@]}" --format junit > "$out/junit.xml"
    echo "Report: $out/report.html"
  fi
  return "$status"
}

renew() {
  local target
  for target in "${targets[@]}"; do
    run_on "$target" "$@"
  done
  for target in "${targets[@]}"; do
    mkdir -p "results/$target"
    cp "$out/$target/result.json" "results/$target/"
  done
}

case ${1:-} in
  run | renew) "$@" ;;
  *) die "usage: tools/nightly.sh run|renew [ARGUMENT...]" ;;
esac
