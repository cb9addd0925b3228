apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Secret
metadata: {name: till, namespace: shop}
stringData: {code: not-a-real-code}
---
apiVersion: v1
kind: Service
metadata: {name: front, namespace: shop}
spec:
  ports: [{port: 80}]
