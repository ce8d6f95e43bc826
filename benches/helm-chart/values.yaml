image: {repository: example.com/web, tag: "1"}
replicas: 1
port: 8080
settings: {level: info, region: north}
resources:
  requests: {cpu: 100m, memory: 128Mi}
