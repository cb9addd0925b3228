version: 1
name: demo-slow
description: The provider uses 300 ms of CPU time in each Create. With --profile, a flame graph shows which function does that.
providers:
  reference:
    builtin: reference
    config:
      cpu: 20ms
      faults:
        - {fault: busy, method: Create, for: 300ms}
resources:
  things:
    type: reference:index:Thing
    count: 4
steps: [preview, up, destroy]
