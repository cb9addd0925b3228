# Check of cert-manager's six CRDs, at three levels of concurrency. Render mode needs no cluster.
version: 1
name: crd-load
variables:
  calls: 600
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  crds:
    manifest:
      url:
        - https://github.com/cert-manager/cert-manager/releases/download/v1.8.0/cert-manager.crds.yaml
        - https://raw.githubusercontent.com/elifesciences/elife-flux-test/b0a89eaa23345c5d8b769994bd8fff8ed3d847a6/crds/cert-manager.crds.yaml
      sha256: 9657b2e29b6f4c54edca3568cb0052b04a0f38550fe9dbba2304aeb96b644134
steps:
  - load:
      method: Check
      concurrency: [1, 4, 8]
      calls: ${calls}
      warmup: 60
