version: 1
name: healthy-kubernetes
description: The real provider renders ConfigMaps to files, so no cluster is needed.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  settings:
    type: kubernetes:core/v1:ConfigMap
    count: 10
    properties:
      metadata:
        name: settings-${index}
      data: {colour: green}
steps: [up, destroy]
