version: 1
name: failed-apply-chain-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/10176: a later SDK reports the program's own error.
variables:
  pulumi: 3.229.0
providers:
  demo: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
steps: [preview]
expect:
  - {kind: error, text: "KeyError: 'owner'"}
