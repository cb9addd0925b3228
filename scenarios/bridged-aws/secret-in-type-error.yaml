# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: aws-secret-in-type-error
description: The bridge quotes a secret input that has the wrong type.
variables: {tf: ., endpoint: "http://127.0.0.1:5000"}
providers:
  aws:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-aws", --include=aws_dynamodb_table]
    env: {AWS_ENDPOINT_URL: "${endpoint}"}
    config:
      region: us-east-1
      accessKey: testing
      secretKey: testing
      skipCredentialsValidation: true
      skipMetadataApiCheck: true
      skipRequestingAccountId: true
resources:
  table:
    type: aws:DynamodbTable
    properties:
      hashKey: {fn::secret: {fn::stringAsset: stress0text}}
steps: [preview]
allow_refusals: true
expect:
  - {kind: secret-leak, text: the error of Check}
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
