version: 1
name: late-transform-reported
description: >-
  https://github.com/pulumi/pulumi/issues/20109: after a transform is registered from a timer, the SDK's callback
  server is never closed, and Node never exits.
variables:
  pulumi: 3.185.0
providers:
  test: {builtin: echo}
program:
  runtime: nodejs
  packages: ["@pulumi/pulumi@${pulumi}"]
steps: [up]
limits: {exit: 3s}
expect:
  - kind: keep-alive
    text: a server listening on port
