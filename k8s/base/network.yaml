# What may connect to a role. Outgoing traffic is open, since models, platforms and tools may be anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lastword-metrics
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lastword}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}  # where Prometheus runs
      ports:
        - port: http
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lastword-ingress
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: ingress}
  policyTypes: [Ingress]
  ingress:
    - ports:  # from anywhere: the API and the webhooks check their own secrets
        - port: http
