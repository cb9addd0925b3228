version: 1
name: nightly-spin
description: On each platform, a provider that spins is caught, and one that is only busy is not.
matrix:
  fault: [busy, spin]
providers:
  reference:
    builtin: reference
    config:
      cpu: 5ms
      latency: 40ms
      faults:
        - {fault: "${fault}", method: Create, resource: things-30}
resources:
  things:
    type: reference:index:Thing
    count: 40
    properties: {value: "number ${index}"}
steps: [preview, up]
limits: {spin: 3s}
expect:
  - {kind: spin, when: {fault: spin}}
