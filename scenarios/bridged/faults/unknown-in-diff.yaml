# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: bridged-unknown-in-diff
description: The preview of a change to a certificate fails if earlyRenewalHours is not known yet.
variables: {tf: ., hours: 1}
providers:
  tls:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-tls"]
resources:
  key:
    type: tls:PrivateKey
    properties: {algorithm: ED25519}
  certificate:
    type: tls:SelfSignedCert
    properties:
      privateKeyPem: ${key.privateKeyPem}
      allowedUses: [server_auth]
      validityPeriodHours: 12
      earlyRenewalHours: ${hours}
steps:
  - up
  - preview:
      set: {hours: {fn::unknown: {}}}
expect:
  - {kind: error, text: Received unknown value}
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
