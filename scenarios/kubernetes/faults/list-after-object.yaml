version: 1
name: kubernetes-list-after-object
description: Check panics on a list in which a number follows an object.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  case-0:
    type: kubernetes:rbac.authorization.k8s.io/v1:ClusterRoleBinding
    properties:
      metadata:
        ownerReferences:
          - {}
          - 7
steps:
  - preview
allow_refusals: true
expect:
  - {kind: crash, text: "util.go:306"}
