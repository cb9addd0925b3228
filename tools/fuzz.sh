#!/usr/bin/env bash
# tools/fuzz.sh SECONDS [TARGET...] runs each target of fuzz/ for that long, and fails if one of them finds a fault.
# The corpus grows in the cache. A fault's input is left in fuzz/artifacts.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"

need cargo-fuzz "run \`cargo install --locked cargo-fuzz\`"
seconds=${1:?give the seconds for each target}
shift
targets=("$@")
[[ $# -gt 0 ]] || read -r -a targets <<< "$(cargo fuzz list | tr '\n' ' ')"
# The product's own versions of all that it depends on.
cp Cargo.lock fuzz/

failed=()
for target in "${targets[@]}"; do
  mkdir -p "$tools/corpus/$target"
  # Without a sanitizer, stable Rust will do.
  cargo fuzz run --sanitizer none --codegen-units 16 "$target" "$tools/corpus/$target" "fuzz/seeds/$target" -- \
    -max_total_time="$seconds" -timeout=20 -verbosity=0 -print_final_stats=1 || failed+=("$target")
done
[[ ${#failed[@]} -eq 0 ]] || die "these targets found a fault: ${failed[*]}"
