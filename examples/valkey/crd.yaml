apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valkeys.examples.trimtab.dev
spec:
  group: examples.trimtab.dev
  names:
    kind: Valkey
    plural: valkeys
  scope: Namespaced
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
              image:
                description: An image of Valkey.
                type: string
              replicas:
                description: >-
                  How many servers, the primary included. From 3 to 9 run, and none that has
                  joined is removed.
                minimum: 0
                type: integer
              storage:
                description: The size of each volume, such as 10Gi. It cannot change.
                type: string
            required:
            - image
            - storage
            - replicas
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
              members:
                default: []
                description: >-
                  The pods that may have confirmed a write. A failover needs an answer from each
                  but the primary.
                items:
                  type: string
                type: array
              observedGeneration:
                type: integer
              primary:
                default: ""
                description: The pod that takes writes.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
