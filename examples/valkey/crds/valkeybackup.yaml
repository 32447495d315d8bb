apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valkeybackups.example.com
spec:
  group: example.com
  scope: Namespaced
  names: { kind: ValkeyBackup, plural: valkeybackups, singular: valkeybackup }
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Pod, type: string, jsonPath: .status.pod }
        - { name: File, type: string, jsonPath: .status.file }
      schema:
        openAPIV3Schema:
          description: One snapshot of a Valkey's keys, as a file on its primary's volume.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [valkey]
              x-kubernetes-validations:
                - { rule: self == oldSelf, message: A backup is taken once. Make another. }
              properties:
                valkey: { type: string, minLength: 1 }
            status:
              type: object
              properties:
                pod: { type: string }
                file: { type: string }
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
