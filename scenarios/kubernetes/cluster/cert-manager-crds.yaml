# The CRDs of cert-manager v1.8.0 on a real API server. This starts a local one, and stops it afterwards:
#
#   tools/cluster.sh run pulumi-stress run scenarios/kubernetes/cluster/cert-manager-crds.yaml
#
# Only that server's kubeconfig has this context, so with any other the run fails before it touches a cluster.
version: 1
name: cluster-cert-manager-crds
providers:
  kubernetes:
    inherit_env: [KUBECONFIG]
    config:
      context: pulumi-stress
resources:
  crds:
    manifest:
      url:
        - https://github.com/cert-manager/cert-manager/releases/download/v1.8.0/cert-manager.crds.yaml
        - https://raw.githubusercontent.com/elifesciences/elife-flux-test/b0a89eaa23345c5d8b769994bd8fff8ed3d847a6/crds/cert-manager.crds.yaml
      sha256: 9657b2e29b6f4c54edca3568cb0052b04a0f38550fe9dbba2304aeb96b644134
steps: [preview, up, refresh, up, destroy]
