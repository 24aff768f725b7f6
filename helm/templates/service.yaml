# Gives the pods their names in DNS. Instances never talk to each other.
apiVersion: v1
kind: Service
metadata:
  {{- include "settled.metadata" (dict "root" .) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "settled.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.port }}, targetPort: http}
