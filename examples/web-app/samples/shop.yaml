apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  GREETING: Hello
---
apiVersion: example.com/v1
kind: WebApp
metadata:
  name: shop
spec:
  image: registry.example.com/shop:1
  replicas: 2
  config: shop
