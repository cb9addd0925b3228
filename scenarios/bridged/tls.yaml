# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: bridged-tls
description: A key, a certificate authority and a certificate that it signs go through their life.
variables: {tf: ., revision: 1}
providers:
  tls:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-tls"]
resources:
  key:
    type: tls:PrivateKey
    properties: {algorithm: ECDSA, ecdsaCurve: P256}
  authority:
    type: tls:SelfSignedCert
    properties:
      privateKeyPem: ${key.privateKeyPem}
      isCaCertificate: true
      validityPeriodHours: 12
      allowedUses: [cert_signing]
      subjects: [{commonName: authority}]
  request:
    type: tls:CertRequest
    properties:
      privateKeyPem: ${key.privateKeyPem}
      dnsNames: ["r${revision}.example.test"]
  certificate:
    type: tls:LocallySignedCert
    properties:
      certRequestPem: ${request.certRequestPem}
      caPrivateKeyPem: ${key.privateKeyPem}
      caCertPem: ${authority.certPem}
      validityPeriodHours: 12
      allowedUses: [server_auth]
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
