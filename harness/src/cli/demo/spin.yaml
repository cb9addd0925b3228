version: 1
name: demo-spin
description: One Create uses a whole core and never returns. The finding names the call, the resource and the function.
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
