#!/usr/bin/env bash
# Builds the binary for this machine, and packs it into target/dist in each form that docs/install.md describes.
# TAG, if set, must be its version. PROFILE is Cargo's, and OUT another folder to write to.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"

version=$(cargo pkgid --locked pulumi-stress | sed 's/.*[@#]//')
[[ ${TAG:-v$version} == "v$version" ]] || die "the tag is $TAG, but Cargo.toml says v$version"
target=$(rustc --print host-tuple)
case $target in
  x86_64-unknown-linux-gnu) os=linux node_arch=x64 go_arch=amd64 ;;
  aarch64-unknown-linux-gnu) os=linux node_arch=arm64 go_arch=arm64 ;;
  aarch64-apple-darwin) os=darwin node_arch=arm64 go_arch=arm64 ;;
  x86_64-apple-darwin) os=darwin node_arch=x64 go_arch=amd64 ;;
  *) die "there are no packages for $target: use \`cargo install --locked --path harness\`" ;;
esac
need npm "install Node.js 20 or later"
tools/build.sh maturin wheel

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
packed=$scratch/packed binary=$scratch/pulumi-stress
# Or else macOS's tar adds a file for the attributes of each.
export COPYFILE_DISABLE=1

# The other packages take their binary from the wheel, so that all hold the same one.
build_wheel() {
  local flags=()
  if [[ $os == linux ]]; then
    # A static binary needs no C library. This one is glibc, whose allocator and unwind tables the tests have run on.
    flags=(--compatibility manylinux2014 --auditwheel skip -- -C target-feature=+crt-static)
  fi
  maturin build --profile "${PROFILE:-release}" --out "$packed" ${flags[@]+"${flags[@]}"}
  python3 -m zipfile --extract "$packed"/*.whl "$scratch/wheel"
  install -m 755 "$scratch"/wheel/*.data/scripts/pulumi-stress "$binary"
  if [[ $os == linux ]]; then
    [[ $(ldd "$binary" 2>&1) != *.so* ]] || die "the binary is not static: $(ldd "$binary")"
    # Alpine's pip takes only this tag, which maturin gives only to a build for musl.
    wheel tags --remove --platform-tag "+musllinux_1_1_${target%%-*}" "$packed"/*.whl > /dev/null
  fi
}

# stage FOLDER NAME makes a folder that has the binary under that name.
stage() {
  mkdir "$1"
  cp LICENSE README.md "$1"
  cp "$binary" "$1/$2"
}

pack_archive() {
  local name=pulumi-stress-v$version-$target
  stage "$scratch/$name" pulumi-stress
  cp -R docs "$scratch/$name"
  tar -czf "$packed/$name.tar.gz" -C "$scratch" "$name"
}

# Its `bin` is the binary itself, so no launcher stands between that and a signal. It depends on no other package.
pack_npm() {
  stage "$scratch/npm" pulumi-stress
  cat > "$scratch/npm/package.json" << JSON
{
  "name": "pulumi-stress-$os-$node_arch",
  "version": "$version",
  "description": "$(sed -n 's/^Summary: //p' "$scratch"/wheel/*.dist-info/METADATA)",
  "license": "Apache-2.0",
  "os": ["$os"],
  "cpu": ["$node_arch"],
  "bin": {"pulumi-stress": "pulumi-stress"},
  "preferUnplugged": true
}
JSON
  npm pack --loglevel error --pack-destination "$packed" "$scratch/npm" > /dev/null
}

# Pulumi finds a plugin's archive, and the executable in it, by these names.
pack_plugin() {
  stage "$scratch/plugin" pulumi-tool-stress
  tar -czf "$packed/pulumi-tool-stress-v$version-$os-$go_arch.tar.gz" -C "$scratch/plugin" LICENSE README.md pulumi-tool-stress
}

build_wheel
# What is shipped must work away from the checkout.
(cd "$scratch" && "$binary" demo --out demo > demo.txt 2>&1) || die "the binary's demo failed: $(cat "$scratch/demo.txt")"
pack_archive
pack_npm
pack_plugin

out=${OUT:-${CARGO_TARGET_DIR:-target}/dist}
mkdir -p "$out"
for file in "$packed"/*; do
  name=$(basename "$file")
  mv -f "$file" "$out"
  (cd "$out" && shasum -a 256 "$name" > "$name.sha256")
  echo "$out/$name"
done
