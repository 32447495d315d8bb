apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valkeys.example.com
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Valkey, plural: valkeys, singular: valkey }
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Primary, type: string, jsonPath: .status.primary }
      schema:
        openAPIV3Schema:
          description: A Valkey primary with its replicas.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image:
                  description: It must have valkey-server and valkey-cli on its PATH.
                  type: string
                servers:
                  description: How many there are, the primary included.
                  type: integer
                  minimum: 1
                  default: 3
                storage:
                  description: The size of each new volume. Those that exist keep theirs.
                  type: string
                  pattern: "^[1-9][0-9]*[MGT]i$"
                  default: 1Gi
                config:
                  description: Valkey's own settings. A change restarts the servers one by one, replicas first.
                  type: object
                  additionalProperties: { type: string }
                exporterImage:
                  description: An image of redis_exporter, to run beside each server.
                  type: string
            status:
              type: object
              properties:
                primary:
                  description: The Pod that the Service leads to.
                  type: string
                observedGeneration: { type: integer }
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, lastTransitionTime]
                    properties:
                      type: { type: string }
                      status: { type: string, enum: ["True", "False", Unknown] }
                      reason: { type: string }
                      message: { type: string }
                      observedGeneration: { type: integer }
                      lastTransitionTime: { type: string, format: date-time }
