# Generated from src/resource/chancery. `INSTA_UPDATE=always cargo test` rewrites it.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gatewayparameters.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: GatewayParameters
    plural: gatewayparameters
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Settings of a fleet, named by a class's or a Gateway's `parametersRef`. A field that the Gateway's parameters set replaces that of the class's.
            properties:
              annotations:
                additionalProperties:
                  maxLength: 4096
                  minLength: 0
                  type: string
                description: Annotations for all of the fleet's objects.
                type: object
              image:
                description: The image of Envoy.
                maxLength: 512
                minLength: 1
                type: string
              labels:
                additionalProperties:
                  maxLength: 63
                  minLength: 0
                  pattern: ^(?:|(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                  type: string
                description: Labels for all of the fleet's objects.
                type: object
              mergeGateways:
                description: Whether all Gateways of the class share one fleet. Only a class can switch it on.
                type: boolean
              provision:
                description: Whether Chancery runs the proxies. If false, it only keeps their credentials in a Secret.
                type: boolean
              replicas:
                description: How many proxies to run. The default is 1.
                maximum: 2147483647
                minimum: 0
                type: integer
              resources:
                description: The resources of Envoy's container.
                properties:
                  limits:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              serviceType:
                description: The type of the Service in front of the proxies. The default is LoadBalancer.
                enum:
                - LoadBalancer
                - NodePort
                - ClusterIP
                type: string
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backends.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: Backend
    plural: backends
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: A backend that is a plain list of addresses.
            properties:
              appProtocols:
                description: What the endpoints speak beside HTTP/1.1.
                items:
                  enum:
                  - kubernetes.io/h2c
                  - kubernetes.io/ws
                  type: string
                maxItems: 3
                minItems: 0
                type: array
              endpoints:
                items:
                  maxProperties: 1
                  minProperties: 1
                  properties:
                    fqdn:
                      description: A name that the proxies resolve.
                      properties:
                        hostname:
                          maxLength: 253
                          minLength: 1
                          pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                          type: string
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - hostname
                      - port
                      type: object
                    ip:
                      properties:
                        address:
                          type: string
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - address
                      - port
                      type: object
                  type: object
                maxItems: 256
                minItems: 1
                type: array
            required:
            - endpoints
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
