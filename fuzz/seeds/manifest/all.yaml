%YAML 1.1
---
apiVersion: v1
kind: ConfigMap
metadata: &m {name: a, labels: {1: yes, "on": 0755}}
data:
  <<: *m
  numbers: [1e3, 0x1F, -0.5, 1_000, !!str 7, !!int "8", ~, =, 2001-12-14]
  literal: |+
    one

  folded: >-
    two
    three
  quoted: "é\u00e9\t'"
  binary: !!binary YQ==
...
---
---
{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Secret", "a": "\ud83d\ude00"}]}
