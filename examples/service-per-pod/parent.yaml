apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: broker
  annotations:
    examples.trimtab.dev/service-per-pod: "9092, 80:8080" # port or port:targetPort
    examples.trimtab.dev/service-type: NodePort # optional
spec:
  replicas: 2
  selector:
    matchLabels: {app: broker}
  template:
    metadata:
      labels: {app: broker}
    spec:
      containers: [{name: broker, image: "broker:1"}]
