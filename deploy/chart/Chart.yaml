apiVersion: v2
name: skeg
description: An operator that keeps Helm releases at their declared state
type: application
version: 0.1.0
