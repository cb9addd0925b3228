version: 1
name: output-iteration-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/5028: a later SDK refuses the loop.
variables:
  pulumi: 3.229.0
providers:
  demo: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
steps: [preview]
expect:
  - {kind: error, text: not iterable}
