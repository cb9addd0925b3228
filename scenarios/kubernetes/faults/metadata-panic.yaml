# Found by `fuzz` and by `conform` in pulumi-kubernetes 4.25.0. It needs no cluster.
version: 1
name: kubernetes-metadata-panic
description: Check panics when it has to name an object whose metadata is no object.
resources:
  settings:
    type: kubernetes:core/v1:ConfigMap
    properties:
      metadata: 7
steps: [preview]
expect:
  - kind: crash
    text: metadata.SetAnnotation
