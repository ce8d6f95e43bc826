apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: secretsyncs.examples.trimtab.dev
spec:
  group: examples.trimtab.dev
  names:
    kind: SecretSync
    plural: secretsyncs
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Synced")].reason
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              name:
                description: The name of the copies. By default that of the source.
                type: string
              namespaceSelector:
                description: Where the copies go. With {} they go everywhere.
                maxProperties: 2
                properties:
                  matchExpressions:
                    default: []
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The key to test.
                          type: string
                        operator:
                          description: How to test it.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          default: []
                          description: The values for `In` and `NotIn`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Keys that must have these values.
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              source:
                description: The Secret to copy.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                required:
                - namespace
                - name
                type: object
            required:
            - source
            - namespaceSelector
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              namespaces:
                description: How many namespaces should have a copy.
                minimum: 0
                type: integer
              observedGeneration:
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
