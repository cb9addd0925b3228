version: 1
name: components
description: The provider constructs a ConfigFile and a local Helm chart, and registers their objects itself.
variables:
  colour: blue
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  shop:
    type: kubernetes:yaml/v2:ConfigFile
    properties:
      file: ${dir}/shop.manifest.yaml
  palette:
    type: kubernetes:helm.sh/v4:Chart
    properties:
      chart: ${dir}/chart
      values:
        colour: ${colour}
steps:
  - preview
  - up
  - up
  - up:
      set: {colour: green}
  - destroy
