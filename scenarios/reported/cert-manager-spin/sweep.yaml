version: 1
name: cert-manager-spin-sweep
description: >-
  https://github.com/pulumi/pulumi-kubernetes/issues/1867: the reporter's program on one generated CRD, for `sweep`
  to tell whether `depth` or `bytes` is the cause.
variables:
  depth: 10
  bytes: 1KiB
providers:
  kubernetes:
    builtin: echo
    invokes:
      kubernetes:yaml:decode: # In place of whatever the file holds.
        result:
          - fn::generate: {shape: crd, depth: "${depth}", bytes: "${bytes}"}
program:
  runtime: python
  python: "3.9"
  packages: [pulumi==3.22.0, pulumi-kubernetes==3.14.0, protobuf==3.19.3, grpcio==1.43.0]
  env:
    PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION: python
    MANIFEST: /dev/null
steps: [preview]
limits: {spin: 2m, stall: 2m}
