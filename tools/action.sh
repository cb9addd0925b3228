#!/usr/bin/env bash
# The steps of action.yml. Its inputs come as environment variables, so that no shell ever parses them.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
home=$RUNNER_TEMP/pulumi-stress
binary=$home/bin/pulumi-stress results=$home/results

# A branch may move, so the built binary is cached by what it was built from.
identify() {
  cd "$source"
  echo "digest=$(find Cargo.* crates harness proto -type f -exec cksum {} + | sort | cksum | tr ' ' -)" >> "$GITHUB_OUTPUT"
}

# add PREFIX TEXT adds an argument for each line that is not empty.
add() {
  local line
  while read -r line; do
    [[ -z $line ]] || arguments+=("$1$line")
  done <<< "$2"
}

run() {
  local arguments=(--out "$results") status=0
  [[ -x $binary ]] || cargo install --locked --force --path "$source/harness" --root "$home"
  echo "$home/bin" >> "$GITHUB_PATH"
  if [[ -z $AGAINST$BASELINE && -f $home/last-pass/result.json ]]; then
    BASELINE=$home/last-pass
  fi
  [[ ${PROFILE:-true} != true ]] || arguments+=(--profile)
  add --repeat= "$REPEAT"
  add --set= "$SET"
  add --against= "$AGAINST"
  add --baseline= "$BASELINE"
  add --shard= "$SHARD"
  add "" "$SCENARIOS"
  "$binary" run "${arguments[@]}" || status=$?

  if [[ -z $SHARD && -f $results/result.json ]]; then
    "$binary" report "$results" --format markdown >> "$GITHUB_STEP_SUMMARY"
    "$binary" report "$results" --format html > "$results/report.html"
    "$binary" report "$results" --format junit > "$results/junit.xml"
  fi
  # An empty shard has nothing to keep.
  if [[ $status == 0 && -d $results/runs ]]; then
    rm -rf "$home/last-pass"
    mkdir -p "$home/last-pass"
    (cd "$results" && find . -path ./result.json -o -path './runs/*.pb.gz' | tar -cf - -T -) | tar -xf - -C "$home/last-pass"
  fi
  return "$status"
}

case ${1:-} in
  identify | run) "$1" ;;
  *) echo "usage: tools/action.sh identify|run" >&2 && exit 2 ;;
esac
