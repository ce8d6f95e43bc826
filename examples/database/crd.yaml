apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.examples.trimtab.dev
spec:
  group: examples.trimtab.dev
  names:
    kind: Database
    plural: databases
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
              application:
                description: It finds the database through the variables PGHOST, PGUSER and PGPASSWORD.
                properties:
                  image:
                    type: string
                  migrate:
                    description: A command that runs once in each new image, before that image is rolled out.
                    items:
                      type: string
                    type: array
                  replicas:
                    description: How many pods to start with.
                    minimum: 0
                    type: integer
                required:
                - image
                - migrate
                type: object
              image:
                description: An image of PostgreSQL.
                type: string
              storage:
                description: The size of the volume, such as 10Gi.
                type: string
              storageClassName:
                type: string
            required:
            - image
            - storage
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
