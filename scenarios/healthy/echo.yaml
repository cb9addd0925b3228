version: 1
name: healthy-echo
description: Many resources that do nothing, with calls that return out of order.
providers:
  test: {builtin: echo}
resources:
  first: {type: test:index:Thing, count: 100, properties: {value: "number ${index}"}}
  second: {type: test:index:Thing, count: 100, properties: {value: "${first[index].value}"}}
answers:
  - {method: Create, jitter: 5ms}
