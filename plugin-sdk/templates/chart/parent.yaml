apiVersion: example.com/v1
kind: MyPlugin
metadata:
  name: sample
spec: {} # the chart's values
