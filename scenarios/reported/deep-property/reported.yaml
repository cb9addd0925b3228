version: 1
name: deep-property-reported
description: >-
  https://github.com/pulumi/pulumi/issues/10281: a property that is nested 40 deep passes protobuf's limit on
  recursion.
variables:
  pulumi: 3.37.1
providers:
  test: {builtin: echo}
program:
  runtime: python
  python: "3.9"
  packages: ["pulumi==${pulumi}", grpcio==1.47.0, protobuf==4.25.9, PyYAML==5.4.1]
steps: [up]
expect:
  - kind: error
    text: DecodeError
