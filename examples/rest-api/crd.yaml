apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: monitors.examples.trimtab.dev}
spec:
  group: examples.trimtab.dev
  scope: Namespaced
  names: {kind: Monitor, plural: monitors}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Synced, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].reason'}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [name]
            properties:
              name: {type: string, minLength: 1}
              region: {type: string}
              url: {type: string}
              expect: {type: string, description: The answer in JSON or YAML.}
              schedule:
                type: object
                properties:
                  seconds: {type: integer}
                  paused: {type: boolean}
          status:
            type: object
            properties:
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
