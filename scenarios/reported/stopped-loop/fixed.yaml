version: 1
name: stopped-loop-fixed
description: >-
  https://github.com/pulumi/pulumi/pull/20484: a later SDK cancels the other transform, and exits.
variables:
  pulumi: 3.229.0
providers:
  demo: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
steps: [up]
expect:
  - {kind: error}
