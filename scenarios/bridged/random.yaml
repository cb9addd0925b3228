# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: bridged-random
description: Random names and a password are created, replaced and deleted through the Terraform bridge.
variables: {tf: ., revision: 1}
providers:
  random:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-random"]
resources:
  pets:
    type: random:Pet
    count: 5
    properties: {length: 3, keepers: {revision: "r${revision}"}}
  password:
    type: random:Password
    properties: {length: 24, keepers: {pet: "${pets[0].id}"}}
steps:
  - preview
  - up
  - up
  - refresh
  - up:
      set: {revision: 2}
  - destroy
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
