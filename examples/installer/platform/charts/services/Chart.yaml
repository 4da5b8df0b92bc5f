apiVersion: v2
name: services
version: 1.0.0
dependencies:
  - {name: cloud-controller, version: "*", tags: [cloud]}
