name: Set up
description: Installs what this repository's make targets need, and restores what they built before.
inputs:
  cache:
    description: Names the cache, so that jobs that build different things keep their own
    required: true
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version-file: tools/kubernetes-provider/go.mod
        cache: false
    - id: image
      shell: bash
      run: echo "name=$ImageOS" >> "$GITHUB_OUTPUT"
    - uses: actions/cache@v5
      with:
        path: |
          ~/.cargo/registry
          ~/.cache/pulumi-stress
          target
        key: ${{ inputs.cache }}-${{ steps.image.outputs.name }}-${{ runner.arch }}-${{ hashFiles('Cargo.lock', 'tools/**') }}
        restore-keys: ${{ inputs.cache }}-${{ steps.image.outputs.name }}-${{ runner.arch }}-
