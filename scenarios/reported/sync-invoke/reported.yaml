version: 1
name: sync-invoke-reported
description: >-
  https://github.com/pulumi/pulumi/issues/15591: ConfigFile waits for its provider, so five independent clusters are created in turn.
program:
  runtime: python
  python: "3.11"
  packages: [pulumi==3.106.0, pulumi-kubernetes==4.8.0]
providers:
  kubernetes: {builtin: echo}
  demo: {builtin: echo}
answers:
  - {method: Create, urn: "cluster-*", delay: 3s}
steps: [up]
expect:
  - {kind: serial, text: "__main__.py:7"}
