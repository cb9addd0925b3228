version: 1
name: go-remote-parent-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/7890: the same resource, without the parent.
providers:
  demo:
    builtin: echo
    components:
      demo:index:Cluster: {role: admin}
program:
  runtime: go
  packages: [github.com/pulumi/pulumi/sdk/v3@v3.277.0]
  env: {NO_PARENT: "1"}
steps: [preview]
