# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: aws-secret-tag
description: A secret tag comes back in plain text in tagsAll.
variables: {tf: ., endpoint: "http://127.0.0.1:5000"}
providers:
  aws:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-aws", --include=aws_sqs_queue]
    env: {AWS_ENDPOINT_URL: "${endpoint}"}
    config:
      region: us-east-1
      accessKey: testing
      secretKey: testing
      skipCredentialsValidation: true
      skipMetadataApiCheck: true
      skipRequestingAccountId: true
resources:
  queue:
    type: aws:SqsQueue
    properties:
      tags:
        owner: {fn::secret: canary0secret0tag}
steps: [preview]
expect:
  - {kind: secret-leak, text: in plain text}
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
