version: 1
name: output-iteration-reported
description: >-
  https://github.com/pulumi/pulumi/issues/5028: Python takes an Output for an endless sequence.
variables:
  pulumi: 3.3.1
providers:
  demo: {builtin: echo}
program:
  runtime: python
  python: "3.7"
  packages: ["pulumi==${pulumi}"]
steps: [preview]
limits: {spin: 2s}
expect:
  - {kind: spin, text: "__main__.py:6"}
