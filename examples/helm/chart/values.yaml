image: example.com/shop
replicas: 1
greeting: Hello
cache:
  enabled: true
