apiVersion: v2
name: autoscaler
version: 1.0.0
