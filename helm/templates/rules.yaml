{{- /* After the rollout, as only a running instance can commit rules. Readiness never waits for them. */ -}}
{{- if .Values.rules }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "settled.metadata" (dict "root" . "suffix" "-rules") | nindent 2 }}
data:
  rules.yaml: {{ include "settled.text" .Values.rules }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "settled.metadata" (dict "root" . "suffix" "-rules") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "settled.jobLimits" . | nindent 2 }}
  template:
    metadata:
      {{- include "settled.podMetadata" (dict "root" . "component" "rules") | nindent 6 }}
    spec:
      restartPolicy: Never
      containers:
        - name: apply
          {{- include "settled.container" . | nindent 10 }}
          {{- /* It gives up before the job's deadline, which would delete the pod and its log. */}}
          args: [rules, apply, /etc/settled/rules/rules.yaml, --timeout, {{ div .Values.jobs.timeoutSeconds 2 }}s]
          {{- include "settled.env" (dict "root" .) | nindent 10 }}
          resources:
            {{- toYaml .Values.jobs.resources | nindent 12 }}
          volumeMounts:
            - {name: kafka, mountPath: /etc/settled/kafka, readOnly: true}
            - {name: rules, mountPath: /etc/settled/rules, readOnly: true}
      {{- include "settled.pod" . | nindent 6 }}
        - name: rules
          configMap:
            name: {{ include "settled.name" . }}-rules
{{- end }}
