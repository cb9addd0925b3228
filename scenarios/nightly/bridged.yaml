# tools/nightly.sh sets `tf`, the folder of the Terraform providers.
version: 1
name: nightly-bridged
description: Random names are created, replaced and deleted through Pulumi's Terraform bridge.
variables: {tf: ., revision: 1}
providers:
  random:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-random"]
resources:
  pets:
    type: random:Pet
    count: 50
    properties: {length: 3, keepers: {revision: "r${revision}"}}
steps:
  - up
  - up:
      set: {revision: 2}
  - destroy
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
