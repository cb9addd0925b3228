version: 1
name: kubernetes-diff-of-null-member
description: Diff panics when a null in a list becomes a text.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
variables:
  step: 0
  inputs-0:
    - spec:
        potentialNodes:
          - null
    - spec:
        potentialNodes:
          - stresshqjymf
resources:
  case-0:
    type: kubernetes:resource.k8s.io/v1alpha2:PodSchedulingContext
    properties: ${inputs-0[step]}
steps:
  - up
  - up:
      set:
        step: 1
  - destroy
allow_refusals: true
expect:
  - {kind: crash, text: "provider.go:2814"}
