version: 1
name: late-transform-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/20109: fixed in 3.186.0.
variables:
  pulumi: 3.186.0
providers:
  test: {builtin: echo}
program:
  runtime: nodejs
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [up]
limits: {exit: 3s}
