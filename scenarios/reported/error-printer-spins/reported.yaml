version: 1
name: error-printer-spins-reported
description: >-
  https://github.com/pulumi/pulumi/issues/20567: Node 20.20 loops for ever as it colours the stack trace of an error
  that the SDK wants to print.
variables:
  pulumi: 3.215.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.20"
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [preview]
limits: {spin: 3s}
expect:
  - {kind: spin, text: ["already raised SyntaxError", "at index.js:4"]}
