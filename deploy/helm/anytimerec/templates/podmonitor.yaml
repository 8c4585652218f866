{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "anytimerec.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "anytimerec.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {name: {{ .Values.secret.name | quote }}, key: ANYTIMEREC_OPERATOR_KEY}
{{- end }}
