---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: machines.shapes.kubewait.example
spec:
  group: shapes.kubewait.example
  names:
    kind: Machine
    listKind: MachineList
    plural: machines
    singular: machine
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Machine has conditions as Cluster API v1beta1 does.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is that of every kind.
            properties:
              value:
                type: string
            type: object
          status:
            description: MachineStatus has an observedGeneration, though its conditions
              do not.
            properties:
              conditions:
                description: MachineConditions is a named list.
                items:
                  description: MachineCondition has a severity.
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    severity:
                      description: Word is a named string type, as these APIs have
                        for types, reasons and severities.
                      type: string
                    status:
                      type: string
                    type:
                      description: Word is a named string type, as these APIs have
                        for types, reasons and severities.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
