parent: Shop default/web
reason: Synced
writes:
- create: Secret default/trimtab-helm.shop.web
  object:
    apiVersion: v1
    data:
      release-v1: >-
        eyJyZXZpc2lvbiI6MSwiZXZlbnQiOiJpbnN0YWxsIiwiaXNJbnN0YWxsIjp0cnVlLCJ0aW1lIjoiMjAwMC0wMS0wMVQwMDowMDowMFoiLCJpbnB1dHMiOnsiY2hhcnQiOiJkZTQ3NDE2NzdjMzg1YTFmNmU5MGI4NTU5NjJkZjU2NCIsInZhbHVlcyI6IjhiNGU0NjE5ZWU4ZmIxN2U3MGIyZGY0MzM4ODExNjFlIn0sInBlbmRpbmciOlsicHJlLXVwZ3JhZGUgSm9iLmJhdGNoL3dlYi1taWdyYXRlIiwicG9zdC1pbnN0YWxsIEpvYi5iYXRjaC93ZWItYW5ub3VuY2UiXSwiaGFzRGVsZXRlSG9va3MiOnRydWUsImdlbmVyYXRlZCI6W3siZnVuY3Rpb24iOiJyYW5kQWxwaGFOdW0iLCJhcmd1bWVudHMiOiJkZjhiMWM2MGIxY2VmMzM2MDMxN2RkYzVlOGQwYTlhMCIsImZpbGUiOiJzaG9wL3RlbXBsYXRlcy9zZWNyZXQueWFtbCIsInBhcnRzIjpbIjY5b08wVTJsYnljczRERnREb3hwbzZlRyJdLCJwbGFjZXMiOlt7ImZpZWxkIjoiU2VjcmV0L3dlYiBkYXRhLlBBU1NXT1JEIn1dfV19
    kind: Secret
    metadata:
      name: trimtab-helm.shop.web
      namespace: default
- create: Job default/web-migrate
  object:
    apiVersion: batch/v1
    kind: Job
    metadata:
      annotations:
        helm.sh/hook: pre-install,pre-upgrade
        helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
      name: web-migrate
      namespace: default
    spec:
      template:
        spec:
          containers:
          - args:
            - migrate
            image: example.com/shop-tasks:1.0.0
            name: task
          restartPolicy: Never
- create: Secret default/web
  object:
    apiVersion: v1
    data:
      GREETING: V2VsY29tZQ==
      PASSWORD: NjlvTzBVMmxieWNzNERGdERveHBvNmVH
    kind: Secret
    metadata:
      name: web
      namespace: default
- create: Deployment default/web-cache
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web-cache
      namespace: default
    spec:
      selector:
        matchLabels:
          app: web-cache
      template:
        metadata:
          labels:
            app: web-cache
        spec:
          containers:
          - image: example.com/cache:1
            name: cache
- create: Deployment default/web
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      namespace: default
    spec:
      replicas: 1
      selector:
        matchLabels:
          app: web
      template:
        metadata:
          annotations:
            checksum/secret: a04d0d53368400526410766e34bb09f595af4b36f2caf1952fb23e4dfbbf1f96
          labels:
            app: web
        spec:
          containers:
          - envFrom:
            - secretRef:
                name: web
            image: example.com/shop:1
            name: shop
- create: Job default/web-announce
  object:
    apiVersion: batch/v1
    kind: Job
    metadata:
      annotations:
        helm.sh/hook: post-install
        helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
      name: web-announce
      namespace: default
    spec:
      template:
        spec:
          containers:
          - args:
            - announce
            image: example.com/shop-tasks:1.0.0
            name: task
          restartPolicy: Never
