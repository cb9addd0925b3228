#!/usr/bin/env bash
# Builds or installs the real components into the cache's tools/bin, and skips those that are up to date.
#
#   tools/build.sh                                         all that `make test-real` needs
#   tools/build.sh pulumi ghz                              these only
#   GOARCH=arm64 tools/build.sh pulumi-resource-kubernetes into tools/arm64/bin
#   tools/build.sh --folder                                prints where they go
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"

for_tests=(
  pulumi-resource-kubernetes pulumi pulumi-language-yaml pulumi-descriptors
  pulumi-resource-gomemory pulumi-resource-memory kube-apiserver etcd helm node20.17 node20.20
  fidelity-python pulumi-resource-terraform-provider terraform-provider-random terraform-provider-tls
  terraform-provider-faulty pulumi-resource-notes
)
others=(terraform-provider-aws moto_server ghz actionlint shellcheck ruff mypy oxlint maturin wheel)

# Sets `recipe`, the function and arguments that make a tool, and `sources`, the files of this folder that it reads.
describe() {
  local cli=(pulumi-cli/go.mod pulumi-cli/go.sum)
  sources=()
  case $1 in
    pulumi-resource-kubernetes) recipe=(from_go kubernetes-provider .) sources=(kubernetes-provider/{go.mod,go.sum,main.go}) ;;
    pulumi)
      recipe=(from_go pulumi-cli github.com/pulumi/pulumi/pkg/v3/cmd/pulumi
        "-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0")
      sources=("${cli[@]}")
      ;;
    pulumi-descriptors) recipe=(from_go pulumi-cli ./descriptors) sources=("${cli[@]}" pulumi-cli/descriptors/main.go) ;;
    pulumi-resource-gomemory) recipe=(from_go pulumi-cli ./sdk-provider) sources=("${cli[@]}" pulumi-cli/sdk-provider/{main,work}.go) ;;
    pulumi-language-yaml) recipe=(from_go yaml-host "github.com/pulumi/pulumi-yaml/cmd/$1") sources=(yaml-host/go.{mod,sum}) ;;
    pulumi-resource-terraform-provider)
      recipe=(from_go terraform-bridge github.com/pulumi/pulumi-terraform-bridge/v3/dynamic)
      sources=(terraform-bridge/go.{mod,sum})
      ;;
    pulumi-resource-notes) recipe=(from_go terraform-bridge ./notes) sources=(terraform-bridge/{go.mod,go.sum,notes/main.go}) ;;
    terraform-provider-faulty) recipe=(from_go terraform-bridge ./faulty) sources=(terraform-bridge/{go.mod,go.sum,faulty/main.go}) ;;
    terraform-provider-random) recipe=(from_conda_terraform 3.9.0) ;;
    terraform-provider-tls) recipe=(from_conda_terraform 4.3.0) ;;
    terraform-provider-aws) recipe=(from_conda_terraform 6.46.0) ;;
    moto_server) recipe=(from_pip "moto[server]==5.2.7") ;;
    ghz) recipe=(from_go ghz github.com/bojand/ghz/cmd/ghz) sources=(ghz/go.{mod,sum}) ;;
    pulumi-resource-memory) recipe=(from_node_sdk) sources=(sdk-provider/{package.json,package-lock.json,index.js,schema.json}) ;;
    fidelity-python) recipe=(from_both_sdks pulumi==3.272.0 @pulumi/pulumi@3.279.0) ;;
    kube-apiserver) recipe=(from_conda kubernetes-server=1.34.3) ;;
    etcd) recipe=(from_conda etcd=3.4.16) ;;
    helm) recipe=(from_conda kubernetes-helm=4.2.0) ;;
    node20.17 | node20.20) recipe=(from_conda "nodejs=${1#node}" node) ;;
    actionlint) recipe=(from_conda actionlint=1.7.12) ;;
    shellcheck) recipe=(from_conda shellcheck=0.11.0) ;;
    ruff) recipe=(from_pip ruff==0.17.8) ;;
    maturin) recipe=(from_pip maturin==1.17.0) ;;
    wheel) recipe=(from_pip wheel==0.45.1) ;;
    mypy) recipe=(from_pip mypy==2.5.0) ;;
    oxlint) recipe=(from_npm oxlint@1.99.0) ;;
    *) die "there is no tool $1; there are: ${for_tests[*]} ${others[*]}" ;;
  esac
}

# Each recipe makes "$bin/$name", and may fill the empty folder "$home".

from_go() {
  in_module "$1" build -ldflags="-s -w${3:+ $3}" -o "$home/$name" "$2"
  mv -f "$home/$name" "$bin/$name"
}

from_conda() {
  need micromamba "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  rmdir "$home"
  micromamba create --quiet --yes --prefix "$home" --override-channels --channel conda-forge "$1"
  ln -sf "$home/bin/${2:-$name}" "$bin/$name"
}

# The bridge wants the executable's name without a version.
from_conda_terraform() {
  from_conda "$name=$1"
  ln -sf "$(find "$home/plugins" -type f -name "${name}_v*")" "$bin/$name"
}

from_pip() {
  need python3 "install Python 3"
  python3 -m venv "$home"
  "$home/bin/pip" install --quiet --disable-pip-version-check "$1"
  ln -sf "$home/bin/$name" "$bin/$name"
}

quiet_npm() {
  need npm "install Node.js 20 or later"
  npm "$@" --prefix "$home" --ignore-scripts --no-audit --no-fund --loglevel error
}

from_npm() {
  quiet_npm install "$1"
  ln -sf "$home/node_modules/.bin/$name" "$bin/$name"
}

from_both_sdks() {
  from_pip "$1"
  quiet_npm install "$2"
  ln -sf "$home/bin/python" "$bin/$name"
}

from_node_sdk() {
  cp "${sources[@]}" "$home"
  quiet_npm ci
  ln -sf "$home/index.js" "$bin/$name"
}

build() {
  local name=$1 root=$tools recipe sources bin home stamp
  describe "$name"
  if [[ ${recipe[0]} == from_go && -n ${GOARCH:-} && $GOARCH != "$(go env GOHOSTARCH)" ]]; then
    root=$tools/$GOARCH
  fi
  bin=$root/bin home=$root/packages/$name
  stamp=$(echo "${recipe[*]} ${go_flags[*]}" | cat - ${sources[@]+"${sources[@]}"} | cksum)
  if [[ -x $bin/$name && $(cat "$home/.stamp" 2> /dev/null) == "$stamp" ]]; then
    return
  fi
  echo "building $bin/$name" >&2
  rm -rf "$home"
  mkdir -p "$bin" "$home"
  "${recipe[@]}"
  echo "$stamp" > "$home/.stamp"
}

if [[ ${1:-} == --folder ]]; then
  echo "$tools/bin"
  exit
fi
cd "$repository/tools"
mkdir -p "$tools"
# Checkouts share the cache. macOS has no flock, and goes without.
if command -v flock > /dev/null; then
  exec 9> "$tools/lock"
  flock 9
fi
[[ $# -gt 0 ]] || set -- "${for_tests[@]}"
for wanted in "$@"; do
  build "$wanted"
done
