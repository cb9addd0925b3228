# `tf` is the folder of the Terraform providers, which `tools/build.sh --folder` prints.
version: 1
name: aws-fraction
description: The provider panics on a fraction where it wants a whole number, though the schema allows any number.
variables: {tf: ., endpoint: "http://127.0.0.1:5000"}
providers:
  aws:
    plugin: terraform-provider
    parameters: ["${tf}/terraform-provider-aws", --include=aws_s3_bucket]
    env: {AWS_ENDPOINT_URL: "${endpoint}"}
    config:
      region: us-east-1
      accessKey: testing
      secretKey: testing
      skipCredentialsValidation: true
      skipMetadataApiCheck: true
      skipRequestingAccountId: true
resources:
  bucket:
    type: aws:S3Bucket
    properties:
      corsRules:
        - allowedOrigins: [{fn::unknown: {}}]
          maxAgeSeconds: 4.5
steps: [preview]
expect:
  - {kind: crash, text: strconv.ParseInt}
waive:
  - {kind: orphan, reason: The bridge leaves its Terraform provider running when it exits.}
