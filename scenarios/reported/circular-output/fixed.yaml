version: 1
name: circular-output-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/17778: from 3.143.0, the SDK says what is wrong.
variables:
  pulumi: 3.143.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.17"
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [preview]
expect:
  - {kind: error, text: circular structure}
