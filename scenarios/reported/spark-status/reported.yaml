version: 1
name: spark-status-reported
description: >-
  https://github.com/pulumi/pulumi-kubernetes/issues/2142: the Spark operator's CRDs have a top-level `status`,
  which the Python SDK passes to a constructor that takes none. It fails through both yaml.ConfigFile and
  helm.v3.Chart.
variables:
  kubernetes: 3.20.3
matrix:
  source: [manifest, chart]
config:
  source: ${source}
providers:
  kubernetes:
    builtin: echo
    invokes:
      kubernetes:helm:template: # What Helm makes of the chart, cut down to one CRD's outline.
        result:
          - apiVersion: apiextensions.k8s.io/v1
            kind: CustomResourceDefinition
            metadata: {name: sparkapplications.sparkoperator.k8s.io}
            spec:
              group: sparkoperator.k8s.io
              names: {kind: SparkApplication, plural: sparkapplications}
              scope: Namespaced
              versions: [{name: v1beta2, served: true, storage: true}]
            status: {conditions: [], storedVersions: []}
program:
  runtime: python
  python: "3.10"
  packages: [pulumi==3.37.2, "pulumi-kubernetes==${kubernetes}", grpcio==1.47.0, protobuf==4.21.12, PyYAML==5.3.1]
  downloads:
    MANIFEST:
      url: https://raw.githubusercontent.com/kubeflow/spark-operator/9aa84a418803693c13338430bbe662e402861639/charts/spark-operator-chart/crds/sparkoperator.k8s.io_sparkapplications.yaml
      sha256: ccaf1bfb00f313b88b4aff981f250bf3d94e3adac023fd563f3b3728073b4f12
steps: [preview]
expect:
  - kind: error
    text:
      - unexpected keyword argument 'status'
      - CustomResourceDefinition sparkapplications.sparkoperator.k8s.io
