version: 1
name: faults
description: One run for each of several faults, to show what its finding looks like.
matrix:
  include:
    - {fault: spin, finding: spin}
    - {fault: block, finding: blocked}
    - {fault: crash, finding: crash}
    - {fault: partial-failure, finding: error}
    - {fault: keep-alive, finding: keep-alive}
    - {fault: orphan, finding: orphan}
    - {fault: large-answer, finding: message-size}
    - {fault: deep-answer, finding: depth}
    - {fault: no-id, finding: contract}
providers:
  reference:
    builtin: reference
    config:
      faults:
        - {fault: "${fault}", method: Create, resource: things-2}
resources:
  things:
    type: reference:index:Thing
    count: 3
steps: [up, destroy]
limits: {stall: 3s, exit: 2s, message_bytes: 4MiB, depth: 33}
expect: ["${finding}"]
