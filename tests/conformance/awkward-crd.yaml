# Names and shapes that a generator of types could trip over.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: lists.awkward.example.com}
spec:
  group: awkward.example.com
  scope: Cluster
  names: {kind: Catalog, plural: lists, listKind: Catalogs}
  versions:
  - {name: v1alpha1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  - name: v2
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          data: {type: object, additionalProperties: {type: string}}
          spec:
            type: object
            required: [type, self, baseURL, base_url, port, 3d, a.b/c, list, nested, anything]
            x-kubernetes-validations: [{rule: "self.type != 'c'"}]
            properties:
              type: {type: string, enum: [a, b], description: "Ends a comment */ or \"\"\" a string.\n\n+kubebuilder:skip\nplugin.Object `"}
              self: {type: boolean}
              baseURL: {type: string}
              base_url: {type: integer, minimum: 3}
              port: {x-kubernetes-int-or-string: true}
              3d: {type: number}
              a.b/c: {type: string}
              größe: {type: integer}
              'say "hi"': {type: string}
              list: {type: array, minItems: 1, items: {type: object, required: [from], properties: {from: {type: string}}}}
              lists: {type: array, items: {type: array, items: {x-kubernetes-int-or-string: true}}}
              nested:
                type: object
                required: [str]
                properties:
                  str: {type: string}
                  byName: {type: object, additionalProperties: {type: object, properties: {size: {type: integer}}}}
              anything: {x-kubernetes-preserve-unknown-fields: true}
              open: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: string}}}
          status:
            type: object
            required: [phase]
            properties:
              phase: {type: string}
              conditions:
                type: array
                items:
                  type: object
                  properties: {type: {type: string}, status: {type: string}, reason: {type: string}, message: {type: string}}
