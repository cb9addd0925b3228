version: 1
name: full-thread-pool-reported
description: >-
  https://github.com/pulumi/pulumi/issues/20992: registrations that wait for their transforms take every thread, so
  the resource that the transforms wait for is never sent.
variables:
  pulumi: 3.229.0
providers:
  demo: {builtin: echo}
program:
  runtime: python
  packages: ["pulumi==${pulumi}"]
steps: [preview]
parallel: 2
limits: {stall: 3s}
expect:
  - {kind: blocked, text: "\"key\" (__main__.py:7) waits for a free thread"}
