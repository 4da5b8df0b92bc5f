copies: 1
note: ""
image: example.com/web:1.0
resources:
  requests: {cpu: 10m, memory: 16Mi}
