#!/usr/bin/env bash
# Installs pulumi-stress in each way that a user might, and tries each copy far from the checkout, with no Rust on PATH.
#
#   tools/test-install.sh              every way
#   tools/test-install.sh wheel npm    these only
#
# `git` installs the last commit, and the others the working tree. DIST names a folder of packages to try, in place of
# new ones. The wheel and the npm package are tried beside Pulumi's SDKs, which come from their registries.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Debug builds, beside the everyday ones, so that no dependency is built again.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target}
version=$(cargo pkgid --locked --manifest-path "$repository/Cargo.toml" pulumi-stress | sed 's/.*[@#]//')
dist=$(cd "${DIST:-$scratch}" && pwd)

need_dist() {
  compgen -G "$dist/*.whl" > /dev/null || PROFILE=dev OUT=$dist "$repository/tools/dist.sh"
}

hide_rust() {
  local folder kept=
  while read -r -d : folder; do
    [[ -x $folder/cargo || -x $folder/rustc ]] || kept+=:$folder
  done <<< "$PATH:"
  PATH=${kept#:}
}

# exits CODE COMMAND... fails unless the command ends with that code. What it printed is then in output.txt.
exits() {
  local code=0
  "${@:2}" > output.txt 2>&1 || code=$?
  [[ $code == "$1" ]] || die "\`${*:2}\` ended with code $code, not $1:"$'\n'"$(cat output.txt)"
}

has() {
  grep -qF -- "$2" "$1" || die "$1 lacks \"$2\":"$'\n'"$(head -c 4000 "$1")"
}

# try COMMAND... tries an installed copy. The demo starts the binary again, as its keepers and its providers.
try() {
  hide_rust
  exits 0 "$@" --version
  has output.txt "pulumi-stress $version"
  exits 0 "$@" demo --out demo
  mkdir yaml
  printf '%s\n' 'name: site' 'runtime: yaml' 'resources: {logs: {type: "aws:s3:Bucket"}}' "outputs: {arn: '\${logs.arn}'}" \
    > yaml/Pulumi.yaml
  exits 0 "$@" run yaml --out project
  has project/result.json aws:s3:Bucket
  exits 0 "$@" report demo project --format html
  exits 2 "$@" run missing.yaml
}

# Checks that a SIGTERM to the installed command reaches the harness, which then saves its results.
try_signal() {
  local process code=0
  printf '%s\n' 'version: 1' "providers: {a: {command: [sh, -c, 'touch \"$PWD/started\"; exec sleep 60']}}" \
    'resources: {one: {type: "a:b:C"}}' > waits.yaml
  "$@" run waits.yaml --out stopped > output.txt 2>&1 &
  process=$!
  until [[ -e started ]]; do
    kill -0 "$process" || die "the run ended early: $(cat output.txt)"
    sleep 0.1
  done
  kill -TERM "$process"
  wait "$process" || code=$?
  [[ $code == 130 && -f stopped/result.json ]] || die "SIGTERM gave code $code: $(cat output.txt)"
}

from_wheel() {
  local platform flags=(--quiet --disable-pip-version-check)
  need_dist
  hide_rust
  python3 -m venv venv
  venv/bin/pip install "${flags[@]}" --no-index "$dist"/*.whl
  if [[ $(uname -s) == Linux ]]; then
    # As pip would on Alpine and on CentOS 7.
    for platform in musllinux_1_1 manylinux2014; do
      venv/bin/pip install "${flags[@]}" --no-index --no-deps --platform "${platform}_$(uname -m)" --target "$platform" "$dist"/*.whl
    done
  fi
  try venv/bin/pulumi-stress
  try_signal venv/bin/pulumi-stress
  venv/bin/pip install "${flags[@]}" pulumi==3.272.0
  printf '%s\n' 'name: site' 'runtime: {name: python, options: {virtualenv: venv}}' > Pulumi.yaml
  printf '%s\n' 'import pulumi' 'pulumi.CustomResource("mine:index:FromPython", "one")' > __main__.py
  exits 0 venv/bin/pulumi-stress run Pulumi.yaml --out python
  has python/result.json mine:index:FromPython
}

from_npm() {
  need_dist
  hide_rust
  local package install=(npm install --ignore-scripts --no-audit --no-fund --silent)
  package=$dist/pulumi-stress-$(node -p "process.platform + '-' + process.arch")-$version.tgz
  "${install[@]}" --offline --global --prefix global "$package"
  try global/bin/pulumi-stress
  try_signal global/bin/pulumi-stress
  echo '{"private": true}' > package.json
  "${install[@]}" "$package" @pulumi/pulumi@3.279.0
  printf '%s\n' 'name: site' 'runtime: {name: nodejs, options: {typescript: false}}' > Pulumi.yaml
  echo 'new (require("@pulumi/pulumi").CustomResource)("mine:index:FromNode", "one");' > index.js
  exits 0 npx --no pulumi-stress run Pulumi.yaml --out node
  has node/result.json mine:index:FromNode
}

from_plugin() {
  need_dist
  "$repository/tools/build.sh" pulumi
  export PULUMI_HOME=$PWD/home PULUMI_BACKEND_URL=file://$PWD PULUMI_SKIP_UPDATE_CHECK=true
  export PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true
  exits 0 pulumi plugin install tool stress "$version" --file "$dist"/pulumi-tool-stress-*.tar.gz
  try pulumi plugin run stress --
}

from_archive() {
  need_dist
  (cd "$dist" && shasum -a 256 --check --quiet ./*.sha256)
  mkdir root
  tar -xzf "$dist"/pulumi-stress-v*.tar.gz -C root --strip-components 1
  try root/pulumi-stress
  [[ $(uname -s) == Linux ]] || return 0
  unshare --map-root-user --mount true || {
    echo "not tried without a C library: this machine allows no user namespace"
    return
  }
  # A root folder with no library at all stands for Alpine, and for any old distribution.
  mkdir root/{dev,proc,tmp}
  exits 0 unshare --map-root-user --mount sh -c \
    'mount --rbind /dev root/dev && mount --rbind /proc root/proc && TMPDIR=/tmp exec unshare --root root /pulumi-stress demo'
}

from_git() {
  cargo install --quiet --locked --debug --root . \
    --git "file://$repository" --rev "$(git -C "$repository" rev-parse HEAD)" pulumi-stress
  try bin/pulumi-stress
}

from_crates() {
  local folder crate patches=()
  (cd "$repository" && cargo package --quiet --locked --allow-dirty --no-verify --workspace --exclude pulumi-stress-benches)
  tar -xzf "$CARGO_TARGET_DIR/package/pulumi-stress-$version.crate"
  # Our libraries are in no registry yet, so their packages stand in.
  for folder in "$repository/proto" "$repository"/crates/*; do
    crate=pulumi-stress-$(basename "$folder")
    tar -xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate"
    patches+=(--config "patch.crates-io.$crate.path='$PWD/$crate-$version'")
  done
  cargo install --quiet --debug --root . --path "pulumi-stress-$version" "${patches[@]}"
  try bin/pulumi-stress
}

[[ $# -gt 0 ]] || set -- wheel npm plugin archive git crates
for way in "$@"; do
  [[ $(type -t "from_$way") == function ]] || die "there is no way to install called $way"
  echo "== $way"
  mkdir "$scratch/$way"
  (
    cd "$scratch/$way"
    "from_$way"
  )
done
echo "== passed"
