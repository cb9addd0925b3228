name: Pull request
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with: {cache: test}
      - run: make test

  make:
    name: ${{ matrix.task }}
    strategy:
      fail-fast: false
      matrix:
        task: [lint, check-macos, test-real]
    # The newest on which Python 3.7 is to be had, for the oldest SDK.
    runs-on: ubuntu-22.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
        with: {cache: "${{ matrix.task }}"}
      - uses: actions/setup-node@v4
        with: {node-version: 22}
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.7
            3.9
            3.10
            3.11
      - uses: mamba-org/setup-micromamba@v2
      # Two tests read a local mirror of manifests, which a runner lacks.
      - run: make ${{ matrix.task }} TEST="--skip of_the_mirror"
