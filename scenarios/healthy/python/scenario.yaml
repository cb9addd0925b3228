version: 1
name: healthy-python
description: A Python program that registers a tree of resources.
providers:
  test: {builtin: echo}
program:
  runtime: python
  packages: [pulumi==3.272.0]
answers:
  - {method: Create, jitter: 20ms}
steps: [up, destroy]
