# `make tools` builds both providers.
version: 1
name: healthy-sdk-providers
description: A provider on Pulumi's Node SDK, and one on its Go SDK.
variables:
  revision: 1
matrix:
  package: [memory, gomemory]
resources:
  items:
    type: ${package}:index:Item
    count: 10
    properties:
      value: revision ${revision}
      password: {fn::secret: not-a-real-password}
steps:
  - up
  - up:
      set: {revision: 2}
  - destroy
