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
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
        with: {cache: test}
      - run: make test

  make:
    name: ${{ matrix.task }}
    strategy:
      fail-fast: false
      matrix:
        task: [lint, check-macos, test-real, test-install]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
        with: {cache: "${{ matrix.task }}"}
      - uses: actions/setup-node@v6
        with: {node-version: 22}
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.9
            3.10
            3.11
      - uses: mamba-org/setup-micromamba@v3
      - name: Install Python 3.7 for the oldest SDK, which setup-python does not have for this image
        if: ${{ matrix.task == 'test-real' }}
        run: |
          micromamba create --quiet --yes --prefix "$RUNNER_TEMP/python3.7" --override-channels --channel conda-forge python=3.7
          sudo ln -s "$RUNNER_TEMP/python3.7/bin/python3.7" /usr/local/bin
      # Two tests read a local mirror of manifests, which a runner lacks.
      - run: make ${{ matrix.task }} TEST="--skip of_the_mirror"
