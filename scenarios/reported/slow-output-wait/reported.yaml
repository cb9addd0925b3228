version: 1
name: slow-output-wait-reported
description: >-
  https://github.com/pulumi/pulumi/issues/22411: the SDK burns a core while it waits for an Output. The fixed
  version is silent for just as long, but idle.
variables:
  pulumi: 3.228.0
providers:
  test: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
steps: [up]
limits: {spin: 3s}
expect:
  - kind: spin
    text: wait_for_rpcs
