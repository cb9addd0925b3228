version: 1
name: slow-output-wait-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/22411: fixed in 3.229.0.
variables:
  pulumi: 3.229.0
providers:
  test: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
steps: [up]
limits: {spin: 3s}
