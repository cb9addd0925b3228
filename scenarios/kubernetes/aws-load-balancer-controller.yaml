# A whole installation, v2.2.4: 13 objects of 12 kinds, some of them custom resources.
version: 1
name: aws-load-balancer-controller
providers:
  kubernetes:
    config:
      renderYamlToDirectory: ${tmp}/rendered
resources:
  controller:
    manifest:
      url: https://raw.githubusercontent.com/kubernetes-sigs/aws-load-balancer-controller/c4471defda10f8184173192b9f9df4e411ee5dac/docs/install/v2_2_4_full.yaml
      sha256: 87a4218533982028b07a83361189dfa7e8f009945d646832f7ffab40cb2795aa
