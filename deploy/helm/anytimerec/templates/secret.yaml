{{- if .Values.secret.values }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Values.secret.name | quote }}
  labels:
    {{- include "anytimerec.labels" . | nindent 4 }}
stringData:
  {{- range $name, $value := .Values.secret.values }}
  {{ $name }}: {{ $value | quote }}
  {{- end }}
{{- end }}
