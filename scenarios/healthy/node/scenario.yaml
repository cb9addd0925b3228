version: 1
name: healthy-node
description: A Node program that registers a tree of resources.
providers:
  test: {builtin: echo}
program:
  runtime: nodejs
  packages: ["@pulumi/pulumi@3.279.0"]
answers:
  - {method: Create, jitter: 20ms}
steps: [up, destroy]
