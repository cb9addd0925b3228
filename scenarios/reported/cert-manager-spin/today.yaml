version: 1
name: cert-manager-spin-today
description: >-
  https://github.com/pulumi/pulumi-kubernetes/issues/1867: today's SDK passes with protobuf's native back end, and
  still spins with the pure one.
matrix:
  protobuf: [upb, python]
providers:
  kubernetes: {builtin: echo}
program:
  runtime: python
  packages: [pulumi==3.272.0, pulumi-kubernetes==4.34.2]
  env:
    PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION: ${protobuf}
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
    when: {protobuf: python}
