version: 1
name: sync-invoke-fixed
description: >-
  https://github.com/pulumi/pulumi/issues/15591: the same program once ConfigFile no longer waits. The clusters are created together.
program:
  runtime: python
  python: "3.11"
  packages: [pulumi==3.109.0, pulumi-kubernetes==4.9.1]
providers:
  kubernetes: {builtin: echo}
  demo: {builtin: echo}
answers:
  - {method: Create, urn: "cluster-*", delay: 3s}
steps: [up]
