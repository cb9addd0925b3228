#!/usr/bin/env bash
# Runs the nightly matrix. docs/architecture.md describes it and the variables below.
#
#   tools/nightly.sh run [ARGUMENT...]     judge it against the baselines, and write the reports
#   tools/nightly.sh renew [ARGUMENT...]   replace the baselines in results/, if every run passes
#   tools/nightly.sh merge                 write the reports of the last 30 nights in the folder FROM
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
if [[ $native == x86_64-* && ${EMULATE:-yes} != no && ${1:-} != merge ]]; then
  need qemu-aarch64 "install the package qemu-user, or leave aarch64 out with EMULATE=no"
  targets+=(aarch64-unknown-linux-gnu)
fi

# run_on TARGET [ARGUMENT...]. Of a foreign target there is only the real provider: the built-in ones are the harness.
run_on() {
  local scenarios=scenarios/nightly bin=$tools/bin settings=()
  if [[ $1 == "$native" ]]; then
    tools/build.sh pulumi-resource-kubernetes pulumi-resource-terraform-provider terraform-provider-random || return 3
    settings=(--set "tf=$bin")
  else
    GOARCH=arm64 tools/build.sh pulumi-resource-kubernetes || return 3
    scenarios=scenarios/nightly/kubernetes.yaml bin=$tools/arm64/bin
  fi
  PATH=$bin:$PATH pulumi_stress run "$scenarios" --repeat "${REPEAT:-5}" --out "$out/$1" ${settings[@]+"${settings[@]}"} "${@:2}"
}

# Writes every format even if a shard is missing, and then fails.
report() {
  local pair status=0
  mkdir -p "$out"
  for pair in html:report.html markdown:report.md junit:junit.xml; do
    pulumi_stress report "$@" --format "${pair%:*}" > "$out/${pair#*:}" || status=$?
  done
  [[ -z ${SUMMARY:-} ]] || cat "$out/report.md" >> "$SUMMARY"
  echo "Report: $out/report.html"
  return "$status"
}

# keep TARGET FOLDER makes a target's results the baseline in that folder, without the place of the harness.
keep() {
  mkdir -p "$2/$1"
  sed -E 's#/[^ "]*/(pulumi-stress provider )#\1#g' "$out/$1/result.json" > "$2/$1/result.json"
}

merge() {
  local night nights=()
  while IFS= read -r night; do
    nights+=("$night")
  done < <(find "${FROM:?name a folder of nights}" -mindepth 1 -maxdepth 1 -type d | sort -V | tail -n 30)
  report ${nights[@]+"${nights[@]}"}
}

run() {
  local target folder baseline folders=() status=0
  for target in "${targets[@]}"; do
    baseline=
    for folder in results "${LAST_PASS:-results}"; do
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
  [[ " $* " == *" --shard"* ]] || report "${folders[@]}"
  if [[ $status == 0 && -n ${LAST_PASS:-} ]]; then
    for target in "${targets[@]}"; do
      keep "$target" "$LAST_PASS"
    done
  fi
  return "$status"
}

renew() {
  local target
  for target in "${targets[@]}"; do
    run_on "$target" "$@"
  done
  for target in "${targets[@]}"; do
    keep "$target" results
  done
}

case ${1:-} in
  run | renew | merge) "$@" ;;
  *) die "usage: tools/nightly.sh run|renew [ARGUMENT...] | merge" ;;
esac
