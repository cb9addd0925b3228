version: 1
name: healthy-load
description: A load that is just long enough to be judged for growth.
providers:
  reference: {builtin: reference}
resources:
  thing: {type: reference:index:Thing, properties: {value: constant}}
steps:
  - load: {method: cycle, calls: 600}
