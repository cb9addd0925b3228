version: 1
name: healthy-typescript
description: A TypeScript program that registers a tree of resources.
providers:
  test: {builtin: echo}
program:
  runtime: nodejs
  packages: ["@pulumi/pulumi@3.279.0", typescript@5.9.3, ts-node@10.9.2, "@types/node@20.19.0"]
answers:
  - {method: Create, jitter: 20ms}
steps: [up, destroy]
