version: 1
name: depends-on-ancestor-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/12736: fixed in 3.67.0.
variables:
  pulumi: 3.67.0
providers:
  test: {builtin: echo}
program:
  runtime: python
  python: "3.11"
  packages: ["pulumi==${pulumi}", grpcio==1.51.3, protobuf==4.25.9]
steps: [up]
limits: {stall: 3s, spin: 10s}
