#!/usr/bin/env bash
# Takes cases through the real Pulumi CLI and through the harness, and prints where they differ.
#
#   tools/fidelity.sh 1..500 --shrink target/fidelity    these seeds, with a small case for each kind of difference
#   tools/fidelity.sh 1.. --seconds 600                  as many as fit
#   tools/fidelity.sh tools/fidelity/cases.json          cases from a file
#
# It uses a debug build of this checkout, or else the binary that PULUMI_STRESS names.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"

sdks=$tools/packages/fidelity-python
[[ -x $tools/bin/pulumi && -x $tools/bin/fidelity-python ]] || die "run \`make tools TOOLS='pulumi fidelity-python'\`"
if [[ -z ${PULUMI_STRESS:-} ]]; then
  cargo build --locked --quiet --manifest-path "$repository/harness/Cargo.toml" --bin pulumi-stress
  PULUMI_STRESS=${CARGO_TARGET_DIR:-$repository/target}/debug/pulumi-stress
fi
NODE_PATH=$sdks/node_modules PYTHONDONTWRITEBYTECODE=1 exec "$sdks/bin/python" "$repository/tools/fidelity" \
  --harness "$PULUMI_STRESS" --cache "$tools/fidelity-records" "$@"
