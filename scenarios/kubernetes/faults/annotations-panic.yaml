version: 1
name: kubernetes-annotations-panic
description: Check panics if metadata.annotations is a boolean.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  case-0:
    type: kubernetes:apps/v1:DaemonSet
    properties:
      metadata:
        annotations: true
steps:
  - preview
allow_refusals: true
expect:
  - {kind: crash, text: "annotations.go:83"}
