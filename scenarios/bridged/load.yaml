# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: bridged-load
description: Over a thousand cycles, the Terraform provider behind the bridge grows in memory.
variables: {tf: .}
providers:
  random:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-random"]
resources:
  pets:
    type: random:Pet
    count: 8
    properties: {length: 3}
steps:
  - load: {method: cycle, concurrency: 4, calls: 1000, warmup: 20}
expect:
  - {kind: growth, text: most of it in terraform-provider-random}
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
