name: pulumi-stress
description: Runs stress scenarios on a Pulumi provider, judges them against the job's last pass, and reports.
inputs:
  scenarios:
    description: Scenario files or folders, one a line
    required: true
  repeat:
    description: Runs of each cell of the matrix
    default: "5"
  set:
    description: NAME=VALUE for the scenarios' variables, one a line
    default: ""
  against:
    description: NAME=VALUE, one a line, for runs that take turns with these and are their baseline
    default: ""
  baseline:
    description: A results folder to judge against, in place of the last pass
    default: ""
  profile:
    description: Whether to take CPU profiles, by which a regression names its functions
    default: "true"
  shard:
    description: I/N, to run one of N parts. The reports are then left to a job that has all the parts
    default: ""
  name:
    description: Names the artifact and the kept baseline. Change it to accept a regression
    default: pulumi-stress
outputs:
  results:
    description: The folder with result.json, report.html and junit.xml
    value: ${{ runner.temp }}/pulumi-stress/results
runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: '"$GITHUB_ACTION_PATH/tools/action.sh" identify'
    - uses: actions/cache@v5
      with:
        path: ${{ runner.temp }}/pulumi-stress/bin
        key: pulumi-stress-${{ steps.source.outputs.image }}-${{ steps.source.outputs.image-version }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}
    # Saved only if the job succeeds. It outlives the image's weekly versions, or a regression on such a night would pass.
    - uses: actions/cache@v5
      with:
        path: ${{ runner.temp }}/pulumi-stress/last-pass
        key: ${{ inputs.name }}-${{ github.job }}-${{ steps.source.outputs.image }}-${{ runner.arch }}-${{ strategy.job-index }}-${{ github.run_id }}
        restore-keys: ${{ inputs.name }}-${{ github.job }}-${{ steps.source.outputs.image }}-${{ runner.arch }}-${{ strategy.job-index }}-
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/tools/action.sh" run'
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        SCENARIOS: ${{ inputs.scenarios }}
        REPEAT: ${{ inputs.repeat }}
        PROFILE: ${{ inputs.profile }}
        SET: ${{ inputs.set }}
        AGAINST: ${{ inputs.against }}
        BASELINE: ${{ inputs.baseline }}
        SHARD: ${{ inputs.shard }}
    - uses: actions/upload-artifact@v7
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.name }}-${{ github.job }}-${{ strategy.job-index }}
        path: ${{ runner.temp }}/pulumi-stress/results
