#!/usr/bin/env bash
# Runs each linter on the files of its kind that git has, and fails at the end if any did.
#
#   tools/lint.sh               all of them
#   tools/lint.sh rust python   these only
set -euo pipefail
# shellcheck source=tools/common.sh
source "$(dirname "$0")/common.sh"
cd "$repository"

# on_files TOOL [ARGUMENT...] -- PATTERN... installs the tool and runs it, if any file matches.
on_files() {
  local command=() files=() file
  while [[ $1 != -- ]]; do
    command+=("$1")
    shift
  done
  while IFS= read -r -d '' file; do
    [[ ! -f $file ]] || files+=("$file")
  done < <(git ls-files -z --cached --others --exclude-standard "$@")
  [[ ${#files[@]} -gt 0 ]] || return 0
  [[ $(type -t "${command[0]}") == function ]] || tools/build.sh "${command[0]}" || return
  "${command[@]}" "${files[@]}"
}

lint_rust() {
  cargo fmt --all --check && cargo clippy --locked --workspace --all-targets --test real -- --deny warnings
}

lint_shell() {
  on_files shellcheck --external-sources -- '*.sh' .ci/run
}

lint_python() {
  on_files ruff check --quiet --output-format concise -- '*.py' &&
    on_files ruff format --quiet --check -- '*.py' &&
    on_files mypy --disallow-untyped-defs --ignore-missing-imports --scripts-are-modules -- 'crates/*/src/*.py'
}

lint_javascript() {
  on_files oxlint --deny-warnings -- '*.js' '*.cjs' '*.mjs' '*.ts'
}

check_gofmt() {
  need gofmt "install Go from https://go.dev/dl"
  local changes
  changes=$(gofmt -d "$@") && [[ -z $changes ]] && return
  echo "$changes"
  return 1
}

# vet_modules FILE... vets each module that holds one of these Go files. Programs outside this folder are vetted
# against the SDK that the CLI's module pins, which is compiled already.
vet_modules() {
  local file folder seen=" "
  for file in "$@"; do
    folder=$(dirname "$file")
    [[ $folder != tools/* ]] || folder=$(cut -d/ -f1,2 <<< "$folder")
    [[ $seen != *" $folder "* ]] || continue
    seen+="$folder "
    if [[ $folder == tools/* ]]; then
      in_module "${folder#tools/}" vet ./... || return
    else
      in_module pulumi-cli vet "$repository/$folder"/*.go || return
    fi
  done
}

lint_go() {
  on_files check_gofmt -- '*.go' && on_files vet_modules -- '*.go'
}

lint_workflows() {
  on_files actionlint -- '.github/workflows/*.yml' '.github/workflows/*.yaml'
}

[[ $# -gt 0 ]] || set -- rust shell python javascript go workflows
failed=()
for kind in "$@"; do
  [[ $(type -t "lint_$kind") == function ]] || die "there is no linter for $kind"
  echo "linting $kind" >&2
  "lint_$kind" || failed+=("$kind")
done
[[ ${#failed[@]} -eq 0 ]] || die "these linters failed: ${failed[*]}"
