{{- define "network.args" -}}
- --mode={{ required "name a provider's profile: aws, azure, gcp or qemu" .Values.mode }}
- --mtu={{ .Values.mtu }}
- --host-ports={{ .Values.hostPorts }}
{{- end }}
