{{- /* Before any pod is touched: bad rules, credentials or counts fail here. It needs Kafka, and no instance. */ -}}
{{- if .Values.rules }}
# A copy of the rules, as the release's own ConfigMap is only written after this hook.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "settled.metadata" (dict "root" . "suffix" "-init") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  rules.yaml: {{ include "settled.text" .Values.rules }}
---
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "settled.metadata" (dict "root" . "suffix" "-init") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "settled.jobLimits" . | nindent 2 }}
  template:
    metadata:
      {{- include "settled.podMetadata" (dict "root" . "component" "init") | nindent 6 }}
    spec:
      restartPolicy: Never
      {{- if .Values.rules }}
      initContainers:
        - name: check
          {{- include "settled.container" . | nindent 10 }}
          args: [rules, check, /etc/settled/rules/rules.yaml]
          resources:
            {{- toYaml .Values.jobs.resources | nindent 12 }}
          volumeMounts:
            - {name: rules, mountPath: /etc/settled/rules, readOnly: true}
      {{- end }}
      containers:
        - name: init
          {{- include "settled.container" . | nindent 10 }}
          args: [init]
          {{- include "settled.env" (dict "root" .) | nindent 10 }}
          resources:
            {{- toYaml .Values.jobs.resources | nindent 12 }}
          volumeMounts:
            - {name: kafka, mountPath: /etc/settled/kafka, readOnly: true}
      {{- include "settled.pod" . | nindent 6 }}
        {{- if .Values.rules }}
        - name: rules
          configMap:
            name: {{ include "settled.name" . }}-init
        {{- end }}
