steps:
- ready: Deployment/docs
- {name: the pages are gone, delete: ConfigMap/docs-pages}
