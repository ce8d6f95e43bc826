# The OpenAPI document of the fixture's kinds.
components:
  schemas:
    io.k8s.apimachinery.pkg.api.resource.Quantity: {type: string}
    io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta:
      properties:
        labels: {additionalProperties: {type: string}}
        annotations: {additionalProperties: {type: string}}
        ownerReferences:
          type: array
          x-kubernetes-list-type: map
          x-kubernetes-list-map-keys: [uid]
          items: {x-kubernetes-map-type: atomic, properties: {uid: {type: string}}}
    Secret:
      x-kubernetes-group-version-kind: [{group: "", kind: Secret}]
      properties:
        data: {additionalProperties: {type: string}}
    Namespace:
      x-kubernetes-group-version-kind: [{group: "", kind: Namespace}]
      properties:
        spec: {properties: {finalizers: {type: array, items: {type: string}}}}
    Example:
      x-kubernetes-group-version-kind:
        - {group: example.com, kind: App}
        - {group: example.com, kind: Widget}
        - {group: example.com, kind: ClusterWidget}
      properties:
        spec:
          properties:
            size: {type: integer}
            color: {type: string}
            memory: {$ref: "#/components/schemas/io.k8s.apimachinery.pkg.api.resource.Quantity"}
            probe: {properties: {path: {type: string}, timeout: {type: integer}}}
            settings: {additionalProperties: {type: string}}
            args: {type: array, items: {type: string}}
            tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
            ports:
              type: array
              x-kubernetes-list-type: map
              x-kubernetes-list-map-keys: [name]
              items: {properties: {name: {type: string}, port: {type: integer}, host: {type: string}}}
            extra: {x-kubernetes-preserve-unknown-fields: true}
        status:
          properties:
            url: {type: string}
            conditions:
              type: array
              x-kubernetes-list-type: map
              x-kubernetes-list-map-keys: [type]
              items:
                properties:
                  type: {type: string}
                  status: {type: string}
                  reason: {type: string}
                  lastTransitionTime: {type: string}
