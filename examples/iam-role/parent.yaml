apiVersion: examples.trimtab.dev/v1
kind: IamRole
metadata:
  name: uploader
  annotations:
    trimtab.dev/ignore-field-drift: spec.tags # the organisation's tooling adds its own
spec:
  name: uploader
  description: Uploads reports
  assumeRolePolicyDocument: |
    {"Version": "2012-10-17", "Statement": [
      {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}]}
  inlinePolicies:
    upload: |
      {"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Action": "s3:PutObject", "Resource": "arn:aws:s3:::reports/*"}]}
  tags:
  - {key: team, value: reports}
