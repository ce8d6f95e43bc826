apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: iam-role
spec:
  resource:
    apiVersion: examples.trimtab.dev/v1
    kind: IamRole
    ignorable: ["*"]
    # additiveMembers: [spec.tags] # manage only our own tags, on every role
  plugin:
    file: ../../target/plugins/iam-role.wasm
  external:
    endpoints:
    - {name: iam, url: "https://iam.amazonaws.com", auth: {awsSigV4: {service: iam, region: us-east-1}}}
  concurrency: 4 # IAM allows few requests a second
  limits: {timeout: 1m}
