{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "settled.metadata" (dict "root" . "suffix" "-dashboard" "labels" .Values.dashboard.labels) | nindent 2 }}
data:
  settled.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
