global:
  cluster: unknown
  domain: example.com

replicas: 1
message: Hello

image:
  repository: nginx
  tag: stable-alpine
