version: 1
name: go-remote-parent-reported
description: >-
  https://github.com/pulumi/pulumi/issues/7890: a child of a remote component takes one of the component's outputs,
  and so waits for itself.
providers:
  demo:
    builtin: echo
    components:
      demo:index:Cluster: {role: admin}
program:
  runtime: go
  packages: [github.com/pulumi/pulumi/sdk/v3@v3.277.0]
steps: [preview]
limits: {stall: 3s}
expect:
  - {kind: blocked, text: [never registered, '"pool" (main.go:26)']}
