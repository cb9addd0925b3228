version: 1
name: kubernetes-diff-of-ill-typed-lists
description: Diff panics in a preview, after an up with nulls and ill-typed values in lists.
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
variables:
  step: 0
  inputs-0:
    - addressType: stresszrzcew
      endpoints:
        - {}
        - null
        - conditions:
            ready: null
            serving: true
            terminating:
              key:
                key: []
          deprecatedTopology:
            fn::secret:
              stressvkmodh: stressvuknja
              stresszeuhcn: stressxrzcdy
              stressyobtod:
                fn::secret: []
          hostname: stressyljohe
          targetRef:
            fieldPath: stressaxbkuk
            kind: stressetnwhx
            name: stressbtqtfa
            uid: null
        - addresses:
            - stresscokfpb
            - stresscvvems
          conditions:
            ready: false
          nodeName: stressvvpplq
      metadata: {}
      ports:
        - null
    - addressType: STRESS
      endpoints:
        - addresses:
            - stresswgjsau
            - stressjwrjck
            - stresscltcnz
          conditions:
            ready: true
            serving:
              fn::unknown: {}
          nodeName: ""
          targetRef:
            apiVersion:
              fn::unknown: {}
            kind:
              fn::secret:
                fn::unknown: {}
            name:
              key:
                fn::unknown: {}
            resourceVersion: stresspydzaq
            uid: stressjcbrcp
          zone: stressrqexko
      metadata:
        generateName: stressassstn
        labels:
          stressoumlzv: stressgvscpi
          stresslbreev: STRESS
          stressnvavzw: stressqihjsp
          stresslfngle:
            fn::secret: stressvqniir
        name: stressgavwfg
        resourceVersion:
          fn::unknown: {}
        selfLink: null
      ports:
        - name:
            fn::secret: stress0text
          port: 0
resources:
  case-0:
    type: kubernetes:discovery.k8s.io/v1:EndpointSlice
    properties: ${inputs-0[step]}
steps:
  - up
  - preview:
      set:
        step: 1
  - destroy
allow_refusals: true
expect:
  - {kind: crash, text: "provider.go:2867"}
