version: 1
name: deep-property-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/10281: fixed in 3.37.2.
variables:
  pulumi: 3.37.2
providers:
  test: {builtin: echo}
program:
  runtime: python
  python: "3.9"
  packages: ["pulumi==${pulumi}", grpcio==1.47.0, protobuf==4.25.9, PyYAML==5.4.1]
steps: [up]
