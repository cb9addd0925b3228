name: Nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  run:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        shard: [1, 2]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
        with: {cache: nightly}
      # Timings can only be held against a like machine, so the baseline is this job's last pass, where there is one:
      # the cache is saved only if the job succeeds. Renewing results/ starts afresh.
      - uses: actions/cache@v5
        with:
          path: last-pass
          key: last-pass-${{ matrix.runner }}-${{ matrix.shard }}-${{ hashFiles('results/**', 'scenarios/nightly/**') }}-${{ github.run_id }}
          restore-keys: last-pass-${{ matrix.runner }}-${{ matrix.shard }}-${{ hashFiles('results/**', 'scenarios/nightly/**') }}-
      - run: make nightly EMULATE=no SHARD=${{ matrix.shard }}/2 LAST_PASS=last-pass
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.runner }}-${{ matrix.shard }}
          path: pulumi-stress-results/nightly

  report:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
        with: {cache: report}
      # Earlier nights, for the trend. Their events are left behind.
      - uses: actions/cache@v5
        with:
          path: nights/**/result.json
          key: nights-${{ github.run_id }}
          restore-keys: nights-
      - uses: actions/download-artifact@v7
        with:
          pattern: "*-[0-9]"
          path: nights/${{ github.run_number }}
      - run: make nightly-report FROM=nights OUT=report SUMMARY="$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
