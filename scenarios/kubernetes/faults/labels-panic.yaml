version: 1
name: kubernetes-labels-panic
description: The second up panics if metadata.labels is a list.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  case-0:
    type: kubernetes:core/v1:Namespace
    properties:
      metadata:
        labels: []
steps:
  - up
  - up
  - destroy
allow_refusals: true
expect:
  - {kind: crash, text: "labels.go:86"}
