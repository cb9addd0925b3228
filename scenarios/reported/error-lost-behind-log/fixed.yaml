version: 1
name: error-lost-behind-log-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/8438: a later SDK prints the program's own error.
variables:
  pulumi: 3.259.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.17"
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [preview]
expect:
  - {kind: error, text: unknown size huge}
