apiVersion: v1
kind: Service
metadata:
  name: lastword-redis-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: lastword-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lastword-redis
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: lastword-redis}
---
# The nodes replicate and gossip among themselves, and look each other up once, to form the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lastword-redis-nodes
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lastword-redis}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: lastword-redis}
      ports: [{port: 6379}, {port: 16379}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: lastword-redis}
      ports: [{port: 6379}, {port: 16379}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
