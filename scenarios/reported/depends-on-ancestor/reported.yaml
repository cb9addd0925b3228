version: 1
name: depends-on-ancestor-reported
description: >-
  https://github.com/pulumi/pulumi/issues/12736: components that depend on their own parent wait for each other for
  ever.
variables:
  pulumi: 3.66.0
providers:
  test: {builtin: echo}
program:
  runtime: python
  python: "3.11"
  packages: ["pulumi==${pulumi}", grpcio==1.51.3, protobuf==4.25.9]
steps: [up]
limits: {stall: 3s, spin: 10s}
expect:
  - kind: blocked
    text: [wait cycle, east, west]
