apiVersion: 1
providers:
  - name: Settled
    type: file
    options: {path: /etc/grafana/dashboards}
