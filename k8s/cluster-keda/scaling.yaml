# Each shard has its own queues, so KEDA reads their sums from a watchdog's metrics.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: lastword-agent
spec:
  scaleTargetRef:
    name: lastword-agent
  minReplicaCount: 2
  maxReplicaCount: 10
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://lastword-watchdog.lastword.svc:8080/metrics
        format: prometheus
        valueLocation: lastword_backlog{stage="jobs"}
        targetValue: "250"  # half of agent.max_turns
    - type: cpu
      metricType: AverageValue
      metadata:
        value: 400m
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: lastword-delivery
spec:
  scaleTargetRef:
    name: lastword-delivery
  minReplicaCount: 2
  maxReplicaCount: 6
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://lastword-watchdog.lastword.svc:8080/metrics
        format: prometheus
        valueLocation: lastword_backlog{stage="chats"}
        targetValue: "300"  # half of delivery.max_chats
    - type: cpu
      metricType: AverageValue
      metadata:
        value: 400m
---
apiVersion: v1
kind: Service
metadata:
  name: lastword-watchdog
spec:
  selector: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: watchdog}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lastword-watchdog-keda
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: watchdog}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: keda}  # where KEDA runs
      ports:
        - port: http
