apiVersion: v1
name: converted
version: 1.1.0
