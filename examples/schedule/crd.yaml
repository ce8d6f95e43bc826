apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedules.examples.trimtab.dev
spec:
  group: examples.trimtab.dev
  scope: Namespaced
  names: {kind: Schedule, plural: schedules}
  # `trimtab manifests --webhooks` prints this CRD for a host of another name or address.
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: trimtab-system, name: trimtab, path: /reconcilers/schedule/convert}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: &columns
    - {name: Synced, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].reason'}
    - {name: Last, type: string, jsonPath: .status.lastScheduleTime}
    - {name: Next, type: string, jsonPath: .status.nextScheduleTime}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          # A Job's name has up to 63 characters, and ends in the minute that it is for.
          metadata: &metadata {type: object, properties: {name: {type: string, maxLength: 52}}}
          spec:
            type: object
            required: [schedule, jobTemplate]
            properties:
              schedule:
                description: Minute, hour, day of the month, month and day of the week, with one space between them.
                type: string
                maxLength: 1004
                pattern: '^[^\s]{1,200}( [^\s]{1,200}){4}$'
              timeZone: &timeZone {description: 'An IANA name, such as Europe/Berlin.', type: string, default: UTC}
              concurrencyPolicy: &concurrencyPolicy
                description: What happens when a run is due and an earlier one has not ended.
                type: string
                enum: [Allow, Forbid, Replace]
                default: Allow
              suspend: &suspend {description: Start no more runs., type: boolean, default: false}
              startingDeadlineSeconds: &deadline
                description: A run that cannot start within this time is left out.
                type: integer
                minimum: 1
              successfulJobsHistoryLimit: &successful {type: integer, minimum: 0, maximum: 1000, default: 3}
              failedJobsHistoryLimit: &failed {type: integer, minimum: 0, maximum: 1000, default: 1}
              jobTemplate: &jobTemplate
                type: object
                required: [spec]
                properties:
                  metadata:
                    type: object
                    properties:
                      labels: {type: object, additionalProperties: {type: string}}
                      annotations: {type: object, additionalProperties: {type: string}}
                  spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status: &status
            type: object
            properties:
              active: {type: array, items: {type: string}}
              lastScheduleTime: {type: string, format: date-time}
              nextScheduleTime: {type: string, format: date-time}
              observedGeneration: {type: integer}
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string, format: date-time}
  - name: v2
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns: *columns
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          metadata: *metadata
          spec:
            type: object
            required: [schedule, jobTemplate]
            properties:
              schedule:
                type: object
                # It is one value in v1, so it can have only one owner.
                x-kubernetes-map-type: atomic
                properties:
                  minute: &field {type: string, pattern: '^[^\s]{1,200}$', default: '*'}
                  hour: *field
                  dayOfMonth: *field
                  month: *field
                  dayOfWeek: *field
              timeZone: *timeZone
              concurrencyPolicy: *concurrencyPolicy
              suspend: *suspend
              startingDeadlineSeconds: *deadline
              successfulJobsHistoryLimit: *successful
              failedJobsHistoryLimit: *failed
              jobTemplate: *jobTemplate
          status: *status
