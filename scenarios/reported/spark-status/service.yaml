version: 1
name: spark-status-service
description: >-
  https://github.com/pulumi/pulumi-kubernetes/issues/2142: the fix covers only CRDs, so a Service with `status`
  still fails on today's packages.
config:
  source: manifest
providers:
  kubernetes: {builtin: echo}
program:
  runtime: python
  packages: [pulumi==3.272.0, pulumi-kubernetes==4.34.2]
  env:
    MANIFEST: service.manifest.yaml
steps: [preview]
expect:
  - kind: error
    text: [unexpected keyword argument 'status', Service spark-webhook]
