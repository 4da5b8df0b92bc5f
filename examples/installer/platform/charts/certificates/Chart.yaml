apiVersion: v2
name: certificates
version: 1.0.0
