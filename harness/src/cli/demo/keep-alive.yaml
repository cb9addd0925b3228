version: 1
name: demo-keep-alive
description: The provider does its work, and then ignores the signal to exit.
providers:
  reference:
    builtin: reference
    config:
      faults:
        - {fault: keep-alive}
resources:
  thing:
    type: reference:index:Thing
limits: {exit: 2s}
expect: [keep-alive]
