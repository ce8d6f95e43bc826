apiVersion: examples.trimtab.dev/v1
kind: Schedule
metadata:
  name: report
spec:
  schedule: "*/5 9-17 * * mon-fri"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: report, image: "busybox:1.37", command: [date]}
