apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bundles.examples.trimtab.dev}
spec:
  group: examples.trimtab.dev
  scope: Namespaced
  names: {kind: Bundle, plural: bundles}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            # A client that does not validate has a misspelt key dropped, which must not read as no objects.
            required: [objects]
            properties:
              objects:
                type: array
                items: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            properties:
              objects: {type: integer}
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
