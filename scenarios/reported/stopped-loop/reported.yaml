version: 1
name: stopped-loop-reported
description: >-
  https://github.com/pulumi/pulumi/pull/20484: a failure stops the event loop while a transform is at work, and the
  thread that waits for that transform keeps Python from exiting.
variables:
  pulumi: 3.192.0
providers:
  demo: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
steps: [up]
limits: {stall: 3s}
expect:
  - {kind: error, text: no owner tag}
  - {kind: blocked, text: the event loop has stopped}
