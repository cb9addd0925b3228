# Creates and deletes a ConfigMap again and again on a real API server. In pulumi-kubernetes 4.25, each Delete leaves
# goroutines behind, and their memory:
#
#   tools/cluster.sh run pulumi-stress run scenarios/kubernetes/cluster/delete-soak.yaml
#
# Only that server's kubeconfig has this context, so with any other the run fails before it touches a cluster.
version: 1
name: cluster-delete-soak
variables:
  calls: 1000
providers:
  kubernetes:
    inherit_env: [KUBECONFIG]
    config:
      context: pulumi-stress
      kubeClientSettings: {qps: 1000, burst: 1000}
resources:
  map:
    type: kubernetes:core/v1:ConfigMap
    properties:
      metadata:
        annotations:
          # Without controllers, nothing would remove the finalizer of a foreground deletion.
          pulumi.com/deletionPropagationPolicy: background
      data: {key: value}
steps:
  - load:
      method: Delete
      concurrency: 4
      calls: ${calls}
expect:
  - {kind: growth, text: [goroutines, informers/factory.go]}
