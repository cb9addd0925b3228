version: 1
name: kubernetes-list-after-list
description: Check panics on a list in which a boolean follows a list.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  case-0:
    type: kubernetes:admissionregistration.k8s.io/v1:ValidatingAdmissionPolicyPatch
    properties:
      spec:
        matchConstraints:
          namespaceSelector:
            matchExpressions:
              - []
              - true
steps:
  - preview
allow_refusals: true
expect:
  - {kind: crash, text: "util.go:311"}
