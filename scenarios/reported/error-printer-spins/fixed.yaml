version: 1
name: error-printer-spins-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/20567: Node 20.17 prints the program's own error.
variables:
  pulumi: 3.215.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.17"
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [preview]
expect:
  - {kind: error, text: SyntaxError}
