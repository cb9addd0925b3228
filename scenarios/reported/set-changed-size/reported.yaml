version: 1
name: set-changed-size-reported
description: >-
  https://github.com/pulumi/pulumi-kubernetes/issues/1867, further down: `Set changed size during iteration`. The
  delays make the race go wrong every time. The packages are those of the same report's other scenario.
providers:
  test: {builtin: echo}
program:
  runtime: python
  python: "3.9"
  packages: [pulumi==3.22.0, pulumi-kubernetes==3.14.0, protobuf==3.19.3, grpcio==1.43.0]
answers:
  - {method: Create, urn: quick, delay: 200ms}
  - {method: Create, urn: slow, delay: 2s}
steps: [up]
expect:
  - kind: error
    text: Set changed size during iteration
