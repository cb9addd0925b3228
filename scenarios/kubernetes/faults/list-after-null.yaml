version: 1
name: kubernetes-list-after-null
description: Check panics on a list in which an object follows a null.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  case-0:
    type: kubernetes:core/v1:ReplicationController
    properties:
      metadata:
        generateName: {}
      spec:
        template:
          spec:
            containers:
              - null
              - {}
steps:
  - preview
allow_refusals: true
expect:
  - {kind: crash, text: "util.go:304"}
