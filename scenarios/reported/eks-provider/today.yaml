version: 1
name: eks-provider-today
description: >-
  https://github.com/pulumi/pulumi-eks/issues/1826: today's packages have the same cycle, and the same workaround.
matrix:
  childOfCluster: [true, false]
config:
  childOfCluster: ${childOfCluster}
providers:
  eks:
    builtin: echo
    components:
      eks:index:Cluster: {kubeconfigJson: "{}"}
  kubernetes: {builtin: echo}
program:
  runtime: nodejs
  packages: ["@pulumi/pulumi@3.279.0", "@pulumi/eks@4.3.0", "@pulumi/kubernetes@4.34.2"]
steps: [preview]
expect:
  - kind: promise-leak
    text: [clusterMixins.ts, wait cycle]
    when: {childOfCluster: true}
