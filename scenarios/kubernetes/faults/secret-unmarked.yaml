# Found by `conform` in pulumi-kubernetes 4.25.0. It needs no cluster.
version: 1
name: kubernetes-secret-unmarked
description: On a Secret, only data and stringData stay secret. Any other secret input reaches the state in plain text.
resources:
  credentials:
    type: kubernetes:core/v1:Secret
    properties:
      metadata:
        annotations:
          token: {fn::secret: not-a-real-token}
steps: [preview]
expect: [secret-leak]
