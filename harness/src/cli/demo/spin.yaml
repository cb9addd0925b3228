version: 1
name: demo-spin
description: A provider that uses a whole core in one Create, and never responds to it.
providers:
  reference:
    builtin: reference
    config:
      faults:
        - {fault: spin, method: Create, resource: things-2}
resources:
  things:
    type: reference:index:Thing
    count: 4
    properties: {value: "number ${index}"}
limits: {spin: 2s}
expect: [spin]
