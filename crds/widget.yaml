apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  scope: Namespaced
  names:
    kind: Widget
    plural: widgets
    singular: widget
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Size, type: integer, jsonPath: .spec.size }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: A sample resource to try an operator on.
          type: object
          required: [spec]
          properties:
            spec:
              description: What the widget should be.
              type: object
              required: [size]
              properties:
                size:
                  description: How many copies to run.
                  type: integer
                  minimum: 0
                config:
                  description: The name of a ConfigMap in the widget's namespace that holds its settings.
                  type: string
                color:
                  description: The color to paint it.
                  type: string
                  enum: [red, green, blue]
                tags:
                  description: Free-form words to find it by.
                  type: array
                  items:
                    type: string
                options:
                  description: Settings that are passed on as they are.
                  type: object
                  additionalProperties:
                    type: string
            status:
              description: What the operator has seen and done.
              type: object
              properties:
                url:
                  description: Where the widget can be reached.
                  type: string
                size:
                  description: How many copies run.
                  type: integer
                observedGeneration:
                  description: The generation that this status describes.
                  type: integer
                  format: int64
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum: ["True", "False", Unknown]
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                        format: int64
                      lastTransitionTime:
                        type: string
                        format: date-time
