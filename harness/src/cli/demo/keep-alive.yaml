version: 1
name: demo-keep-alive
description: A provider that does its work, and then will not exit.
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
