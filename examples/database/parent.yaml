apiVersion: examples.trimtab.dev/v1
kind: Database
metadata:
  name: orders
spec:
  image: postgres:17
  storage: 1Gi
  application:
    image: orders:1
    migrate: [orders, migrate]
