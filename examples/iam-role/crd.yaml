apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: iamroles.examples.trimtab.dev}
spec:
  group: examples.trimtab.dev
  scope: Namespaced
  names: {kind: IamRole, plural: iamroles}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: ARN, type: string, jsonPath: .status.arn}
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
              name: {type: string, pattern: '^[\w+=,.@-]{1,64}$', description: It cannot change.}
              path: {type: string, description: It cannot change. By default /.}
              assumeRolePolicyDocument: {type: string, description: The trust policy. A role cannot be created without one.}
              description: {type: string, maxLength: 1000}
              maxSessionDuration: {type: integer, minimum: 3600, maximum: 43200}
              permissionsBoundary: {type: string, description: The ARN of a managed policy.}
              policies:
                description: The ARNs of managed policies.
                type: array
                x-kubernetes-list-type: set
                items: {type: string}
              inlinePolicies: {type: object, additionalProperties: {type: string}}
              tags:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [key]
                items:
                  type: object
                  required: [key]
                  properties:
                    key: {type: string}
                    value: {type: string}
          status:
            type: object
            properties:
              arn: {type: string}
              roleID: {type: string}
              createDate: {type: string}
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
