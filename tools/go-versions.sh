#!/usr/bin/env bash
# Checks the reading of goroutines against each supported version of Go, for this architecture and under qemu-user.
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"
need go "install it from https://go.dev/dl"

commands=()
# Go publishes no toolchain modules for these.
for version in 1.19.9 1.20.14; do
  home=$tools/packages/go-$version
  if [[ ! -x $home/go/bin/go ]]; then
    need micromamba "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    micromamba create --quiet --yes --prefix "$home" --override-channels --channel conda-forge --no-deps "go=$version"
  fi
  commands+=("$home/go/bin/go")
done
for version in 1.21.1 1.22.1 1.23.1 1.24.1 1.25.1 1.26.8 1.27.1; do
  commands+=("$(GOTOOLCHAIN=go$version go env GOROOT)/bin/go")
done

PULUMI_STRESS_TEST_GO=$(IFS=: && echo "${commands[*]}") exec cargo test --locked --workspace \
  --exclude pulumi-stress-benches --test real -- --include-ignored stacks::goroutines
