{{- define "anytimerec.selector" -}}
app.kubernetes.io/name: anytimerec
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "anytimerec.labels" -}}
{{ include "anytimerec.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What the pod's two containers have in common. */}}
{{- define "anytimerec.container" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
