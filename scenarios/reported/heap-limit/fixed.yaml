version: 1
name: heap-limit-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/17040: with fewer rows, the program stays within the same limit.
variables:
  pulumi: 3.259.0
providers:
  demo: {builtin: echo}
program:
  runtime: nodejs
  node: "20.17"
  packages: ["@pulumi/pulumi@${pulumi}"]
  env: {NODE_OPTIONS: --max-old-space-size=150, ROWS: "1000"}
steps: [preview]
