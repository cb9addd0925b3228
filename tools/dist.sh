#!/usr/bin/env bash
# Packs a release build for this machine into target/dist, with its SHA-256. TAG, if set, must be its version.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"

built=${CARGO_TARGET_DIR:-target}
binary=${PULUMI_STRESS:-$built/release/pulumi-stress}
version=v$(pulumi_stress --version | cut -d' ' -f2)
[[ ${TAG:-$version} == "$version" ]] || die "the tag is $TAG, but Cargo.toml says $version"
name=pulumi-stress-$version-$(rustc --print host-tuple)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/$name" "$built/dist"
cp -R LICENSE README.md docs "$scratch/$name"
cp "$binary" "$scratch/$name/pulumi-stress"
# What is shipped must work away from the checkout.
(cd "$scratch" && "$name/pulumi-stress" demo --out demo)
tar -czf "$built/dist/$name.tar.gz" -C "$scratch" "$name"
(cd "$built/dist" && shasum -a 256 "$name.tar.gz" | tee "$name.tar.gz.sha256")
