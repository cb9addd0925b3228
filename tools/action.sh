#!/usr/bin/env bash
# The steps of action.yml. Its inputs come as environment variables, so that no shell ever parses them.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
home=$RUNNER_TEMP/pulumi-stress
binary=$home/bin/pulumi-stress results=$home/results

# A branch may move, so a binary is known by what it was built from.
digest() {
  cd "$source"
  find Cargo.* crates harness proto -type f -exec cksum {} + | LC_ALL=C sort | cksum | tr ' ' -
}

# The parts of the cache keys. Only GitHub's own runners name their image.
identify() {
  printf '%s\n' "digest=$(digest)" "image=${ImageOS:-$RUNNER_OS}" "image-version=${ImageVersion:-$(uname -r)}" >> "$GITHUB_OUTPUT"
}

# Downloads the archive of this version's release into the current folder, if that was built from this very source.
download_release() {
  local version target release curl=(curl --fail --silent --location --retry 3 --max-time 300)
  case $RUNNER_OS-$RUNNER_ARCH in
    Linux-X64) target=x86_64-unknown-linux-gnu ;;
    Linux-ARM64) target=aarch64-unknown-linux-gnu ;;
    macOS-ARM64) target=aarch64-apple-darwin ;;
    *) return 1 ;;
  esac
  version=v$(sed -n 's/^version = "\(.*\)"$/\1/p' "$source/Cargo.toml")
  release=$GITHUB_SERVER_URL/${ACTION_REPOSITORY:-$GITHUB_REPOSITORY}/releases/download/$version
  [[ $("${curl[@]}" "$release/source-digest.txt") == "$(digest)" ]] &&
    "${curl[@]}" --remote-name-all "$release/pulumi-stress-$version-$target.tar.gz"{,.sha256}
}

install() (
  mkdir -p "$home/bin" "$home/download"
  cd "$home/download"
  if download_release; then
    shasum -a 256 --check ./*.sha256
    tar -xzf ./*.tar.gz --strip-components 1
    mv pulumi-stress "$binary"
  else
    echo "No release has a binary of this source for this runner, so it is built with Cargo."
    cargo install --locked --force --path "$source/harness" --root "$home"
  fi
)

# add PREFIX TEXT adds an argument for each line that is not empty.
add() {
  local line
  while read -r line; do
    [[ -z $line ]] || arguments+=("$1$line")
  done <<< "$2"
}

run() {
  local arguments=(--out "$results") status=0
  [[ -x $binary ]] || install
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
  digest | identify | run) "$1" ;;
  *) echo "usage: tools/action.sh digest|identify|run" >&2 && exit 2 ;;
esac
