apiVersion: platform.example.com/v1
kind: Issuer
metadata:
  name: cluster
spec:
  commonName: {{ .Values.clusterName | quote }}
