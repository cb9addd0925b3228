# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: bridged-orphan
description: The bridge exits on SIGINT, and leaves its Terraform provider running.
variables: {tf: .}
providers:
  random:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-random"]
resources:
  pet: {type: "random:Pet"}
# Now and then, the bridge does end its child in time.
steps: [preview, preview, preview]
limits: {exit: 1s}
expect:
  - {kind: orphan, text: terraform-provider-random}
