apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  generation: 2
spec:
  replicas: 3
status:
  observedGeneration: 2
  replicas: 3
  updatedReplicas: 3
  readyReplicas: 1
---
apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
  namespace: shop
status:
  conditions:
  - type: Ready
    status: "True"
