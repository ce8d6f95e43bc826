# Generated from the parent's type by trimtab plugin build. Delete this line to edit the file by hand.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: myplugins.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: MyPlugin, plural: myplugins}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Synced, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].reason'}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [who]
            properties:
              who: {type: string, description: Whom to greet.}
          status:
            type: object
            properties:
              greeting: {type: string}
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
