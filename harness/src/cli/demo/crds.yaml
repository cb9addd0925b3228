version: 1
name: demo-crds
description: Six generated CRDs, as large and as deep as cert-manager's, go through preview, up, a second up and destroy.
providers:
  kubernetes:
    builtin: reference
resources:
  deep:
    type: kubernetes:apiextensions.k8s.io/v1:CustomResourceDefinition
    count: 3
    properties:
      fn::generate: {shape: crd, depth: 38, bytes: 68000}
  shallow:
    type: kubernetes:apiextensions.k8s.io/v1:CustomResourceDefinition
    count: 3
    properties:
      fn::generate: {shape: crd, depth: 16, bytes: 12000}
