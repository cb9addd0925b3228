# As `kubectl get --output yaml` prints it: with a status.
apiVersion: v1
kind: Service
metadata:
  name: spark-webhook
spec:
  ports:
    - port: 443
status:
  loadBalancer: {}
