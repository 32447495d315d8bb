apiVersion: v1
kind: ConfigMap
metadata:
  name: mesh
data:
  image: registry.example.com/proxy:1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels:
    mesh.example.com/inject: "true"
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - { name: app, image: registry.example.com/shop:1 }
