apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: lastword
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lastword}
  podTargetLabels: [app.kubernetes.io/component]
  podMetricsEndpoints:
    - port: http
