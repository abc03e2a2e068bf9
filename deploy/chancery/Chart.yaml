apiVersion: v2
name: chancery
description: An Envoy control plane for Gateway API
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
