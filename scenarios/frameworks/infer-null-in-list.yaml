# Found by `fuzz` in pulumi-go-provider 1.3.0. `make tools TOOLS=pulumi-resource-notes` builds the provider.
version: 1
name: infer-null-in-list
description: The infer package panics in Check on a null in a list of objects.
resources:
  note:
    type: notes:index:Note
    properties: {text: hello, authors: [null]}
steps: [preview]
expect:
  - {kind: crash, text: reflect.Value.Type on zero Value}
