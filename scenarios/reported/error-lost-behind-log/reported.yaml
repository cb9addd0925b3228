version: 1
name: error-lost-behind-log-reported
description: >-
  https://github.com/pulumi/pulumi/issues/8438: an error waits in the SDK's queue behind a log message for a resource
  that never registers. The program exits without a word.
variables:
  pulumi: 3.17.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.17"
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [preview]
expect:
  - {kind: error, text: "already raised Error: unknown size huge at index.js:4"}
