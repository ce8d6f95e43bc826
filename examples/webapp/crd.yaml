apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: webapps.examples.trimtab.dev}
spec:
  group: examples.trimtab.dev
  scope: Namespaced
  names: {kind: WebApp, plural: webapps}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Image, type: string, jsonPath: .spec.image}
    - {name: Synced, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].reason'}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [image]
            properties:
              image: {type: string}
              replicas: {type: integer, minimum: 0, description: How many pods to start with.}
              port: {type: integer, minimum: 1, maximum: 65535, default: 8080}
              configMapRef: {type: string, description: A ConfigMap that becomes the pods' environment.}
          status:
            type: object
            properties:
              url: {type: string}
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
