# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: bridged-secret-in-refusal
description: The bridge passes on a validation message that quotes a secret input.
variables: {tf: .}
providers:
  tls:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-tls"]
resources:
  key:
    type: tls:PrivateKey
    properties: {algorithm: {fn::secret: notarealsecret123}}
steps: [preview]
allow_refusals: true
expect:
  - {kind: secret-leak, text: a failure of Check}
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
