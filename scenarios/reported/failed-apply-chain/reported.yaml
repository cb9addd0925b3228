version: 1
name: failed-apply-chain-reported
description: >-
  https://github.com/pulumi/pulumi/issues/10176: an apply raises, the SDK leaves an Output further down unresolved,
  and the program waits for it without a word.
variables:
  pulumi: 3.36.0
providers:
  demo: {builtin: echo}
program:
  runtime: python
  python: "3.9"
  packages: ["pulumi==${pulumi}"]
steps: [preview]
limits: {stall: 3s}
expect:
  - {kind: blocked, text: "already raised KeyError: 'owner' at __main__.py:9"}
