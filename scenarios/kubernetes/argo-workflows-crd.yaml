# The full Workflow CRD of Argo Workflows v3.4.0: one object of nearly 50,000 values, 37 levels deep.
version: 1
name: argo-workflows-crd
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  crd:
    manifest:
      url: https://raw.githubusercontent.com/argoproj/argo-workflows/047952afd539d06cae2fd6ba0b608b19c1194bba/manifests/base/crds/full/argoproj.io_workflows.yaml
      sha256: 48174c94f213c5e02226fd0539ae433ff040d82b98462092903157ed8b238896
limits:
  # One call on this object costs the provider seconds of CPU, and on a crowded machine it must queue for them.
  spin: 60s
