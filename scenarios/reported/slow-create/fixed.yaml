version: 1
name: slow-create-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/22411:
  fixed in 3.229.0.
variables:
  pulumi: 3.229.0
providers:
  demo: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
answers:
  - {method: Create, delay: 8s}
steps: [up]
limits: {spin: 3s}
