version: 1
name: set-changed-size-fixed
description: >-
  https://github.com/pulumi/pulumi-kubernetes/issues/1867: pulumi 3.42.0 survives the same delays.
providers:
  test: {builtin: echo}
program:
  runtime: python
  python: "3.9"
  packages: [pulumi==3.42.0, protobuf==4.21.12]
answers:
  - {method: Create, urn: quick, delay: 200ms}
  - {method: Create, urn: slow, delay: 2s}
steps: [up]
