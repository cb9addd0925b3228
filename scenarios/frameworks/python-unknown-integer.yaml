# Found by `conform` in Pulumi's Python SDK 3.272.0. `python` is an interpreter that has the SDK.
version: 1
name: python-unknown-integer
description: The SDK's component host calls int() on an Input[int], and so fails if that is unknown or secret.
variables: {python: python3}
providers:
  sites:
    command: ["${python}", sites.py]
resources:
  site:
    type: sites:index:Site
    properties: {host: example.test, replicas: {fn::unknown: {}}}
steps: [preview]
expect:
  - {kind: error, text: "int() argument must be"}
