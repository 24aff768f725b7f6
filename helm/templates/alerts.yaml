{{- if .Values.alerts.enabled }}
{{- if not .Values.podMonitor.enabled }}
{{- fail "alerts.enabled needs podMonitor.enabled, as the alerts select its job" }}
{{- end }}
{{- $job := printf "job=%q" (include "settled.job" .) }}
{{- $alerts := .Files.Get "files/alerts.yaml" | replace `job="settled"` $job | fromYaml }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- $anchor := trimPrefix "docs/runbook.md" .annotations.runbook_url }}
{{- $_ := set .annotations "runbook_url" (print $.Values.alerts.runbookUrl $anchor) }}
{{- /* These tell one release's alerts from another's, and aggregation drops them. */}}
{{- $_ := set .labels "space" $.Values.space }}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "settled.metadata" (dict "root" . "labels" .Values.alerts.labels) | nindent 2 }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
