apiVersion: examples.trimtab.dev/v1
kind: Certificate
metadata:
  name: shop-tls
spec:
  dnsNames: [shop.example.com]
