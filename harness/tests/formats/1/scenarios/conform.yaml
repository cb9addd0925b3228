version: 1
variables: {size: 1}
providers:
  reference: {builtin: reference}
resources:
  thing: {type: "reference:index:Thing", properties: {value: "${size}"}}
steps:
  - conform: {update: {size: 2}, preview_only: false}
