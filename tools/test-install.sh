#!/usr/bin/env bash
# Installs the committed tree in both ways that a user might, and tries each copy far from the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Debug builds, beside the everyday ones, so that no dependency is built again.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target}

try() {
  mkdir "$1/work"
  (
    cd "$1/work"
    printf '%s\n' 'version: 1' 'providers: {mine: {builtin: echo}}' 'resources: {a: {type: "mine:index:A"}}' > own.yaml
    ../bin/pulumi-stress --version
    ../bin/pulumi-stress demo --out demo | tail -n 5
    ../bin/pulumi-stress run own.yaml --out own | tail -n 3
    ../bin/pulumi-stress report demo own --format html > report.html
  )
}

echo "== cargo install --git"
cargo install --quiet --locked --debug --root "$scratch/git" \
  --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)" pulumi-stress
try "$scratch/git"

echo "== cargo package"
(cd "$checkout" && cargo package --quiet --locked --no-verify --workspace --exclude pulumi-stress-benches)
version=$("$scratch/git/bin/pulumi-stress" --version | cut -d ' ' -f 2)
tar -xzf "$CARGO_TARGET_DIR/package/pulumi-stress-$version.crate" -C "$scratch"
# Our libraries are in no registry yet, so their packages stand in.
patches=()
for folder in "$checkout/proto" "$checkout"/crates/*; do
  crate=pulumi-stress-$(basename "$folder")
  tar -xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate" -C "$scratch"
  patches+=(--config "patch.crates-io.$crate.path='$scratch/$crate-$version'")
done
cargo install --quiet --debug --root "$scratch/package" --path "$scratch/pulumi-stress-$version" "${patches[@]}"
try "$scratch/package"
