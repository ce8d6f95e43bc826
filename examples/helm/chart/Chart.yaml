apiVersion: v2
name: shop
version: 1.0.0
appVersion: "1"
dependencies:
- {name: cache, version: 1.0.0, condition: cache.enabled}
