# The real provider renders to files, so no cluster is needed. The second URL is a pinned copy that matches the hash.
version: 1
name: nightly-kubernetes
description: cert-manager's CRDs and a batch of ConfigMaps are created, updated and deleted.
variables:
  revision: 1
matrix:
  maps: [10, 100]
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
  settings:
    type: kubernetes:core/v1:ConfigMap
    count: ${maps}
    properties:
      metadata:
        name: settings-${index}
      data:
        revision: r${revision}
        blob:
          fn::generate: {shape: string, bytes: 4KiB}
steps:
  - up
  - up:
      set: {revision: 2}
  - destroy
