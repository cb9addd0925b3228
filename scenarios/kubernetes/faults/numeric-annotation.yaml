version: 1
name: kubernetes-numeric-annotation
description: An annotation that is a number makes the second up replace the resource.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  case-0:
    type: kubernetes:rbac.authorization.k8s.io/v1alpha1:ClusterRole
    properties:
      metadata:
        annotations:
          stressprflod: 0
steps:
  - up
  - up
  - destroy
allow_refusals: true
expect:
  - {kind: perpetual-diff, text: "wants to replace"}
