version: 1
name: kubernetes-secret-name-in-log
description: A secret name is logged in plain text.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  case-0:
    type: kubernetes:resource.k8s.io/v1alpha1:ResourceClaimTemplate
    properties:
      metadata:
        name:
          fn::secret: stress0text
steps:
  - up
  - destroy
allow_refusals: true
expect:
  - {kind: secret-leak, text: "a log message"}
