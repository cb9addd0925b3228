# Found by `fuzz` in pulumi-kubernetes 4.25.0. The Pulumi CLI prints the secret too.
#
#   tools/cluster.sh run pulumi-stress run scenarios/kubernetes/cluster/secret-in-log.yaml
version: 1
name: cluster-secret-in-log
description: When the API server refuses a secret value of the wrong type, the provider logs that value.
providers:
  kubernetes:
    inherit_env: [KUBECONFIG]
    config: {context: pulumi-stress}
resources:
  map:
    type: kubernetes:core/v1:ConfigMap
    properties:
      data:
        settings: {password: {fn::secret: notarealsecret123}}
steps: [preview]
allow_refusals: true
expect: [secret-leak]
