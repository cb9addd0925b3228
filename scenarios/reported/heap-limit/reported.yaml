version: 1
name: heap-limit-reported
description: >-
  https://github.com/pulumi/pulumi/issues/17040: a program reaches Node's heap limit while the SDK has V8's debugger
  enabled.
variables:
  pulumi: 3.259.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.17"
  packages: ["@pulumi/pulumi@${pulumi}"]
  env: {NODE_OPTIONS: --max-old-space-size=150}
steps: [preview]
limits: {spin: 60s}
expect:
  - {kind: crash, text: [JavaScript heap out of memory, "index.js:3"]}
