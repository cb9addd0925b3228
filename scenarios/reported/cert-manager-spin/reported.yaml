version: 1
name: cert-manager-spin-reported
description: >-
  https://github.com/pulumi/pulumi-kubernetes/issues/1867: a Python preview of the cert-manager CRDs stays at 100%
  CPU. On the reporter's Apple M1, pip chose the pure protobuf; the variable below chooses it on any machine.
providers:
  kubernetes: {builtin: echo}
program:
  runtime: python
  python: "3.9"
  packages: [pulumi==3.22.0, pulumi-kubernetes==3.14.0, protobuf==3.19.3, grpcio==1.43.0]
  env:
    PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION: python
  downloads:
    MANIFEST:
      url:
        - https://github.com/cert-manager/cert-manager/releases/download/v1.8.0/cert-manager.crds.yaml
        - https://raw.githubusercontent.com/elifesciences/elife-flux-test/b0a89eaa23345c5d8b769994bd8fff8ed3d847a6/crds/cert-manager.crds.yaml
      sha256: 9657b2e29b6f4c54edca3568cb0052b04a0f38550fe9dbba2304aeb96b644134
steps: [preview]
limits: {spin: 15s} # Decoding the manifest takes the pure protobuf some seconds too, but that ends.
expect:
  - kind: spin
    text: [google/protobuf/internal/encoder.py, CustomResourceDefinition]
