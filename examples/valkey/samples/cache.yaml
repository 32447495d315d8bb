apiVersion: example.com/v1
kind: Valkey
metadata:
  name: cache
spec:
  image: valkey/valkey:9
  config:
    maxmemory: 100mb
---
apiVersion: example.com/v1
kind: ValkeyBackup
metadata:
  name: first
spec:
  valkey: cache
