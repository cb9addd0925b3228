version: 1
name: circular-output-reported
description: >-
  https://github.com/pulumi/pulumi/issues/17778: an output of an object that refers to itself overflows the stack,
  and the trace has only the SDK's frames.
variables:
  pulumi: 3.142.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.17"
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [preview]
expect:
  - {kind: error, text: [Maximum call stack size exceeded, "the output declared at index.js:9"]}
