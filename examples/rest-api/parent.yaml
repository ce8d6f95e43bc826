apiVersion: examples.trimtab.dev/v1
kind: Monitor
metadata:
  name: shop
  annotations:
    trimtab.dev/ignore-field-drift: spec.schedule.paused # whoever is on call may pause it
spec:
  name: shop
  url: https://shop.example/health
  expect: '{"healthy": true}'
  schedule: {paused: false}
