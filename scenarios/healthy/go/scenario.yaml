version: 1
name: healthy-go
description: A Go program that registers a tree of resources.
providers:
  test: {builtin: echo}
program:
  runtime: go
  packages: [github.com/pulumi/pulumi/sdk/v3@v3.277.0]
answers:
  - {method: Create, jitter: 20ms}
steps: [up, destroy]
