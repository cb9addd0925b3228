version: 1
name: eks-provider-workaround
description: >-
  https://github.com/pulumi/pulumi-eks/issues/1826: without `parent: cluster` there is no cycle.
config:
  childOfCluster: false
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
