#!/usr/bin/env bash
# Builds for the other platforms. docs/platforms.md says what to install.
#
#   tools/cross.sh test [ARGUMENT...]   `cargo test` for aarch64 Linux: natively on Arm, and under qemu-user elsewhere
#   tools/cross.sh check-macos          `cargo check` for Apple silicon, from any machine
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"

product=(--locked --workspace --exclude pulumi-stress-benches)

has_std() {
  [[ -d $(rustc --print target-libdir --target "$1" 2> /dev/null) ]]
}

# Gets Rust's standard library for a target from rustup, or else a whole toolchain from conda-forge.
need_std() {
  local home=$tools/packages/rust-$1 version=1.94.0
  has_std "$1" && return
  if [[ ! -x $home/bin/cargo ]]; then
    rustup target add "$1" 2> /dev/null && has_std "$1" && return
    need micromamba "run \`rustup target add $1\`, or install micromamba to get it from conda-forge"
    rm -rf "$home"
    micromamba create --quiet --yes --prefix "$home" --override-channels --channel conda-forge --no-deps \
      "rust=$version" "rust-std-$(rustc --print host-tuple)=$version" "rust-std-$1=$version"
  fi
  # The other compiler gets its own folder, or each would rebuild what the other built.
  export PATH=$home/bin:$PATH CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target}/cross
}

test_aarch64() {
  local target=aarch64-unknown-linux-gnu folder
  set -- "${product[@]}" --no-fail-fast "$@"
  if [[ $(uname -m) == aarch64 || $(uname -m) == arm64 ]]; then
    exec cargo test "$@"
  fi
  need aarch64-linux-gnu-gcc "install the packages gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"
  need qemu-aarch64 "install the package qemu-user"
  need_std "$target"
  export QEMU_LD_PREFIX=${QEMU_LD_PREFIX:-/usr/aarch64-linux-gnu}
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64

  # Tests, and the scripts that they write, start the binary as if it were native. This stands in for it.
  mkdir -p "${CARGO_TARGET_DIR:-target}/$target"
  folder=$(cd "${CARGO_TARGET_DIR:-target}/$target" && pwd)
  export PULUMI_STRESS_TEST_BINARY=$folder/pulumi-stress
  # shellcheck disable=SC2016
  printf '#!/usr/bin/env bash\nexec %q -L %q -0 "$0" %q "$@"\n' \
    "$(command -v qemu-aarch64)" "$QEMU_LD_PREFIX" "$folder/debug/pulumi-stress" > "$PULUMI_STRESS_TEST_BINARY"
  chmod +x "$PULUMI_STRESS_TEST_BINARY"

  [[ " $* " == *" -- "* ]] || set -- "$@" --
  # qemu-user refuses to let a process adopt orphans. And what is foreign to these tests is native to the machine.
  exec cargo test --target "$target" "$@" --skip cannot_hide --skip a_foreign_provider
}

check_macos() {
  local target=aarch64-apple-darwin
  need_std "$target"
  if [[ $(uname -s) != Darwin ]]; then
    # A check links nothing, so the C code of the TLS library need not be compiled.
    export CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true
  fi
  exec cargo check "${product[@]}" --all-targets --target "$target"
}

case ${1:-} in
  test) test_aarch64 "${@:2}" ;;
  check-macos) check_macos ;;
  *) die "usage: tools/cross.sh test [ARGUMENT...] | check-macos" ;;
esac
