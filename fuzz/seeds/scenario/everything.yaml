version: 1
name: everything
description: The keys of version 1 that need nothing but the harness.
x-thing: &thing {type: "reference:index:Thing"}
variables:
  things: 2
  revision: 1
  said:
    fn::invoke: {function: "reference:index:echo", arguments: {word: hello}, return: word}
providers:
  reference:
    builtin: reference
    config:
      token: {fn::secret: not-a-real-token}
      existing: {theirs: {value: kept}}
    env: {COLOUR: blue}
    inherit_env: ["NO_SUCH_*"]
  kubernetes:
    builtin: echo
    invokes: {"kubernetes:index:version": {major: 1}}
    components: {"kubernetes:index:App": {ready: true}}
config: {region: north}
resources:
  regional: {type: "pulumi:providers:reference", properties: {region: south}}
  objects:
    manifest: {path: objects.manifest.yaml, annotations: {owner: us}}
  adopted:
    <<: *thing
    properties: {value: kept}
    options: {import: theirs}
  things:
    <<: *thing
    count: ${things}
    name: thing-${index}
    properties:
      password: {fn::secret: not-a-real-password}
      value:
        text: {fn::join: ["-", ["${said}", "r${revision}", {fn::select: [0, {fn::split: [",", "a,b"]}]}]]}
        coded: {fn::fromBase64: {fn::toBase64: {fn::toJSON: [1]}}}
        file: {fn::readFile: objects.manifest.yaml}
        archive: {fn::assetArchive: {a: {fn::stringAsset: a}, b: {fn::fileAsset: objects.manifest.yaml}}}
        blob: {fn::generate: {shape: string, bytes: 1KiB}}
        deep: {fn::generate: {shape: nested, depth: 5}}
        wide: {fn::generate: {shape: wide, keys: 5}}
        crd: {fn::generate: {shape: crd, depth: 8, bytes: 2kB}}
    options:
      parent: ${adopted}
      provider: ${regional}
      dependsOn: ["${objects}"]
      deleteBeforeReplace: true
      ignoreChanges: [tags]
      customTimeouts: {create: 5m, update: 5m, delete: 5m}
steps:
  - preview
  - up
  - up: {set: {revision: 2}}
  - refresh
  - load: {mix: {Check: 3, Diff: 1}, resources: ["thing-*"], concurrency: [1, 2], calls: 8, warmup: 2}
  - fault: {kind: slow-engine, delay: 10ms, resources: ["thing-*"]}
  - destroy
parallel: 2
matrix:
  things: [2, 3]
  exclude: [{things: 3}]
limits: {deadline: 10m, start: 1m, stall: 1m, spin: 1m, exit: 30s, message_bytes: 4MiB, depth: 8}
budget:
  startup: 5m
  latency: {Check: {p99: 5m}}
  error_rate: 1%
  cpu: 10m
  memory: 4GiB
answers:
  - {method: Create, urn: thing-0, delay: 1ms, jitter: 1ms}
waive:
  - {rule: perpetual-diff, urn: "thing-*", path: value, reason: It never fires.}
allow_refusals: false
expect:
  - {kind: depth, text: nests, when: {things: 2}}
