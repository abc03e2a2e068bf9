kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
featureGates: { ClusterTrustBundle: true }
runtimeConfig: { certificates.k8s.io/v1beta1: "true" }
