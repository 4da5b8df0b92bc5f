apiVersion: v1
kind: Secret
metadata:
  name: web
data:
  colour: {{ .Values.colour | b64enc }}
  password: {{ randAlphaNum 16 | b64enc }}
  ca.crt: {{ (genCAWithKey "web" 36500 (genPrivateKey "ed25519")).Cert | b64enc }}
