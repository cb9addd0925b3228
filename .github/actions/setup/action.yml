name: Set up
description: Installs what this repository's make targets need, and restores what they built before.
inputs:
  cache:
    description: Names the cache, so that jobs that build different things keep their own
    required: true
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v5
      with:
        go-version-file: tools/kubernetes-provider/go.mod
        cache: false
    - uses: actions/cache@v4
      with:
        path: |
          ~/.cargo/registry
          ~/.cache/pulumi-stress
          target
        key: ${{ inputs.cache }}-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('Cargo.lock', 'tools/**') }}
        restore-keys: ${{ inputs.cache }}-${{ runner.os }}-${{ runner.arch }}-
