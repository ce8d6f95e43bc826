apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    examples.trimtab.dev/reload: "true"
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
      - name: shop
        image: "shop:1"
        envFrom:
        - configMapRef: {name: shop-settings}
        env:
        - name: PASSWORD
          valueFrom:
            secretKeyRef: {name: shop-login, key: password}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: shop-settings}, data: {LEVEL: info}}
---
{apiVersion: v1, kind: Secret, metadata: {name: shop-login}, stringData: {password: made-up, unused: a}}
