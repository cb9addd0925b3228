version: 1
name: slow-create-reported
description: >-
  https://github.com/pulumi/pulumi/issues/22411:
  the SDK burns a core while a healthy Create is in flight. That is a warning, and the run passes.
variables:
  pulumi: 3.228.0
providers:
  demo: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
answers:
  - {method: Create, delay: 8s}
steps: [up]
limits: {spin: 3s}
