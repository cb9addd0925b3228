version: 1
name: throwing-transform-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/18592: on a later SDK the program exits, and only the transform's error is
  left.
variables:
  pulumi: 3.259.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.17"
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [up]
expect:
  - {kind: error, text: tag policy is missing}
