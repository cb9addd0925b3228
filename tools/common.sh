# shellcheck shell=bash
# What the scripts of this folder share. Source it.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${PULUMI_STRESS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pulumi-stress}/tools
[[ $tools == /* ]] || tools=$PWD/$tools
export PATH=$tools/bin:$PATH

# Every Go command gets the same flags, so that each dependency is compiled once.
go_flags=(-trimpath -buildvcs=false -gcflags=all=-dwarf=false)

die() {
  echo "error: $*" >&2
  exit 1
}

need() {
  command -v "$1" > /dev/null || die "$1 is missing: $2"
}

# Runs a release build of this checkout, or else the binary that PULUMI_STRESS names.
pulumi_stress() {
  if [[ -n ${PULUMI_STRESS:-} ]]; then
    "$PULUMI_STRESS" "$@"
  else
    cargo run --release --locked --quiet --manifest-path "$repository/harness/Cargo.toml" --bin pulumi-stress -- "$@"
  fi
}

# in_module MODULE COMMAND [ARGUMENT...] runs `go COMMAND` in one of the modules of this folder.
in_module() (
  need go "install it from https://go.dev/dl"
  cd "$repository/tools/$1" || exit
  if [[ $1 == kubernetes-provider ]]; then
    upstream=github.com/pulumi/pulumi-kubernetes/provider/v4
    go mod download "$upstream"
    cat "$(go list -m -f '{{.Dir}}' "$upstream")/cmd/pulumi-resource-kubernetes/schema.json" > schema.json
  fi
  CGO_ENABLED=0 go "$2" "${go_flags[@]}" "${@:3}"
)
