# The six CRDs of cert-manager v1.17.2: as deep as those of v1.8.0, and 2.5 times the size.
# The second URL is a pinned copy that is known to match the hash.
version: 1
name: cert-manager-v1.17.2-crds
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  crds:
    manifest:
      url:
        - https://github.com/cert-manager/cert-manager/releases/download/v1.17.2/cert-manager.crds.yaml
        - https://raw.githubusercontent.com/elifesciences/elife-flux-test/3548e8a88ccabaeac62cb3ead194f9fae3219328/crds/cert-manager/cert-manager.crd.yaml
      sha256: b95e5411e6df870766dcc6b2f75a5198fc054be6143392fa283cdf8b404c7f35
