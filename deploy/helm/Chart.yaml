apiVersion: v2
name: a2a-sidecar
description: Makes an HTTP agent that runs elsewhere speak A2A
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
