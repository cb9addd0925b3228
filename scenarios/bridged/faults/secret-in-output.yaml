# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: bridged-secret-in-output
description: A secret prefix comes back in plain text, in the outputs that are computed from it.
variables: {tf: .}
providers:
  random:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-random"]
resources:
  id:
    type: random:Id
    properties: {byteLength: 4, prefix: {fn::secret: notarealsecret123}}
steps: [up, destroy]
expect:
  - {kind: secret-leak, text: prefix}
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
