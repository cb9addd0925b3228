version: 1
name: life-cycle
description: Each kind of change that the engine makes, on the healthy reference provider.
variables:
  things: 20
  revision: 1
providers:
  reference:
    builtin: reference
    config:
      existing:
        made-elsewhere: {value: theirs}
resources:
  regional:
    type: pulumi:providers:reference
    properties: {region: north}
  adopted:
    type: reference:index:Thing
    properties: {value: ours}
    options: {import: made-elsewhere}
  updated:
    type: reference:index:Thing
    count: ${things}
    properties:
      value: revision ${revision} of number ${index}
      password: {fn::secret: not-a-real-password}
  replaced:
    type: reference:index:Thing
    properties:
      key: r${revision}
    options:
      provider: ${regional}
  replaced-in-place:
    type: reference:index:Thing
    properties:
      key: ${replaced.uid}
    options: {deleteBeforeReplace: true}
  group:
    type: reference:index:Group
    properties: {size: 3}
steps:
  - preview
  - up
  - up
  - preview:
      set: {revision: 2}
  - up
  - refresh
  - destroy
