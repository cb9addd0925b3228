version: 1
name: throwing-transform-reported
description: >-
  https://github.com/pulumi/pulumi/issues/18592: a transform throws, the deployment fails, and the program then never
  exits.
variables:
  pulumi: 3.150.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.17"
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [up]
limits: {exit: 3s}
expect:
  - {kind: error, text: tag policy is missing}
  - {kind: blocked, text: "index.js:8"}
