step: start
parents:
- parent: Website default/docs
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "False"
writes:
- create: Deployment default/docs
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: docs
      namespace: default
    spec:
      replicas: 1
      selector:
        matchLabels:
          examples.trimtab.dev/website: docs
      template:
        metadata:
          labels:
            examples.trimtab.dev/website: docs
        spec:
          containers:
          - image: nginx:1.29
            name: web
            volumeMounts:
            - mountPath: /usr/share/nginx/html
              name: pages
          volumes:
          - configMap:
              name: docs-pages
            name: pages
- create: Service default/docs
  object:
    apiVersion: v1
    kind: Service
    metadata:
      name: docs
      namespace: default
    spec:
      ports:
      - port: 80
      selector:
        examples.trimtab.dev/website: docs
---
step: 1
parents:
- parent: Website default/docs
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
  status:
    readyReplicas: 1
---
step: the pages are gone
parents:
- parent: Website default/docs
  reason: Waiting
  conditions:
    Drifted: "False"
    Ready: "False"
  message: ConfigMap/docs-pages does not exist
  status:
    readyReplicas: 1
