version: 1
description: The keys of version 1 that need a network, a plugin or an interpreter.
variables: {version: 1.0.0, size: 1}
providers:
  released:
    version: ${version}
    target: aarch64-unknown-linux-gnu
    download_url: https://example.com/releases
    sha256: &hash 9657b2e29b6f4c54edca3568cb0052b04a0f38550fe9dbba2304aeb96b644134
  own: {command: [node, provider.js], parameters: [one, two]}
  kubernetes: {attach: 12345}
resources:
  objects:
    manifest: {url: ["https://example.com/a.yaml", "https://example.com/b.yaml"], sha256: *hash}
  thing:
    type: released:index:Thing
    properties: {code: {fn::remoteArchive: "https://example.com/code.zip"}}
stacks:
  acme/network/prod: {vpc: vpc-1}
program:
  runtime: python
  dir: .
  python: "3.9"
  packages: [pulumi==3.22.0]
  downloads: {CRDS: {url: "https://example.com/a.yaml", sha256: *hash}}
  env: {A: b}
  inherit_env: [KUBECONFIG]
steps:
  - up
  - upgrade: {set: {version: 2.0.0}}
  - load: {method: cycle, rate: {from: 1, to: 10}, duration: 10s, update: {size: 2}}
  - fault: {kind: cancel, method: Create, after: 1s, within: 5s}
matrix:
  include: [{size: 3}]
answers:
  - {method: Delete, fail: refused}
  - {method: Read, withhold: true}
scaling: linear
