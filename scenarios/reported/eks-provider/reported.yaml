version: 1
name: eks-provider-reported
description: >-
  https://github.com/pulumi/pulumi-eks/issues/1826: promises leak through `cluster.provider`. The provider depends
  on the cluster and so on all its children, one of which waits for the provider.
config:
  childOfCluster: true
providers:
  eks:
    builtin: echo
    components:
      eks:index:Cluster: {kubeconfigJson: "{}"}
  kubernetes: {builtin: echo}
program:
  runtime: nodejs
  packages: ["@pulumi/pulumi@3.181.0", "@pulumi/eks@3.9.1", "@pulumi/kubernetes@4.34.2"]
steps: [preview]
expect:
  - kind: promise-leak
    text: [105 promises, "clusterMixins.ts:68", wait cycle]
