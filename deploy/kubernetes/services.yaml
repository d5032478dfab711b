# For clients.
apiVersion: v1
kind: Service
metadata:
  name: raftbus
spec:
  selector:
    app.kubernetes.io/name: raftbus
  ports:
    - { name: amqps, port: 5671, targetPort: amqps }
    - { name: https, port: 443, targetPort: https }
---
# Each node's own name, which its peers need before it can be ready.
apiVersion: v1
kind: Service
metadata:
  name: raftbus-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: raftbus
  ports:
    - { name: https, port: 443, targetPort: https }
    - { name: peers, port: 7671, targetPort: peers }
    - { name: metrics, port: 9671, targetPort: metrics }
