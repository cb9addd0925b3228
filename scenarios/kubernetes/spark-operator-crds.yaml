# The two CRDs of the Spark operator's chart 1.1.25. Each has a top-level `status`.
version: 1
name: spark-operator-crds
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  applications:
    manifest:
      url: https://raw.githubusercontent.com/kubeflow/spark-operator/9aa84a418803693c13338430bbe662e402861639/charts/spark-operator-chart/crds/sparkoperator.k8s.io_sparkapplications.yaml
      sha256: ccaf1bfb00f313b88b4aff981f250bf3d94e3adac023fd563f3b3728073b4f12
  scheduled:
    manifest:
      url: https://raw.githubusercontent.com/kubeflow/spark-operator/9aa84a418803693c13338430bbe662e402861639/charts/spark-operator-chart/crds/sparkoperator.k8s.io_scheduledsparkapplications.yaml
      sha256: 75e22fba991cf7ff7dccfc2d2a62bd4ddec961af28b7633f40c3d16e87a8e45e
