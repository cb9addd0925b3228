# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: aws-unknown-key-type
description: The provider panics if the key type of a secondary index is not known yet.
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
      globalSecondaryIndices:
        - keySchemas:
            - keyType: {fn::unknown: {}}
steps: [preview]
expect:
  - {kind: crash, text: value is unknown}
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
