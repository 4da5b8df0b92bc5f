{{- include "skeg.validate" . }}
{{- $flags := include "skeg.flags" . | fromJson }}
{{- $legacy := .Values.legacy }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if or $legacy.tiller.ca $legacy.git.knownHosts }}
  {{- $_ := set $annotations "checksum/legacy" (list $legacy.tiller.ca $legacy.git.knownHosts | toJson | sha256sum) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "skeg.metadata" (dict "root" . "name" .Release.Name) }}
spec:
  replicas: {{ int .Values.replicas }}
  revisionHistoryLimit: 3
  strategy:
    {{- if include "skeg.elects" . }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "skeg.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "skeg.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "skeg.serviceAccount" . | quote }}
      enableServiceLinks: false
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "skeg.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - operator
            {{- range $name, $given := $flags }}
            {{- range $value := kindIs "slice" $given | ternary $given (list $given) }}
            {{- /* toJson keeps a large number from becoming 1e+06, and $$ keeps the kubelet from expanding $(NAME). */}}
            - {{ kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" | printf "--%s=%s" $name | quote }}
            {{- end }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ splitList ":" $flags.listen | last | atoi }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          {{- range $field := list "env" "resources" "securityContext" }}
          {{- with get $.Values $field }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - {name: cache, mountPath: {{ get $flags "cache-dir" | quote }}}
            - {name: tmp, mountPath: /tmp}
            {{- if $legacy.tiller.clientSecret }}
            - {name: tiller-client, mountPath: /etc/fluxd/helm, readOnly: true}
            {{- end }}
            {{- if $legacy.tiller.ca }}
            - {name: tiller-ca, mountPath: /etc/fluxd/helm-ca, readOnly: true}
            {{- end }}
            {{- if $legacy.git.keySecret }}
            - {name: git-key, mountPath: /etc/fluxd/ssh, readOnly: true}
            {{- end }}
            {{- if $legacy.git.knownHosts }}
            - {name: known-hosts, mountPath: /home/skeg/.ssh, readOnly: true}
            {{- end }}
            {{- if $legacy.repositoriesSecret }}
            - {name: repositories, mountPath: /home/skeg/.helm/repository, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- with $legacy.tiller.clientSecret }}
        - name: tiller-client
          secret:
            secretName: {{ quote . }}
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        {{- end }}
        {{- if $legacy.tiller.ca }}
        - name: tiller-ca
          configMap:
            name: "{{ .Release.Name }}-legacy"
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- with $legacy.git.keySecret }}
        - name: git-key
          secret:
            secretName: {{ quote . }}
            items: [{key: identity, path: identity}]
        {{- end }}
        {{- if $legacy.git.knownHosts }}
        - name: known-hosts
          configMap:
            name: "{{ .Release.Name }}-legacy"
            items: [{key: known_hosts, path: known_hosts}]
        {{- end }}
        {{- with $legacy.repositoriesSecret }}
        - name: repositories
          secret:
            secretName: {{ quote . }}
            items: [{key: repositories.yaml, path: repositories.yaml}]
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
