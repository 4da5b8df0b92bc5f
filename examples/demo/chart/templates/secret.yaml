# Helm would draw a new password at every upgrade. skeg holds the first one.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  password: {{ .Values.password | default (randAlphaNum 24) | b64enc }}
