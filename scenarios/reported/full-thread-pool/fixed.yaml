version: 1
name: full-thread-pool-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/20992: with more threads than resources, the same program ends.
variables:
  pulumi: 3.229.0
providers:
  demo: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
steps: [preview]
parallel: 8
