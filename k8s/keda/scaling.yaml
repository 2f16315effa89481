# KEDA's `redis` trigger counts a sorted set too. These two hold the work that is in hand as well
# as the work that waits, so a target is the load of one replica, and not a queue length near zero.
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
    - type: redis
      metricType: AverageValue
      authenticationRef:
        name: lastword-redis
      metadata:
        address: lastword-redis.lastword.svc:6379
        listName: lastword:jobs
        listLength: "250"  # half of agent.max_turns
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
    - type: redis
      metricType: AverageValue
      authenticationRef:
        name: lastword-redis
      metadata:
        address: lastword-redis.lastword.svc:6379
        listName: lastword:due
        listLength: "300"  # half of delivery.max_chats
    - type: cpu
      metricType: AverageValue
      metadata:
        value: 400m
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: lastword-redis
spec:
  secretTargetRef:
    - {parameter: password, name: lastword-redis, key: password}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lastword-redis-keda
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lastword-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: keda}  # where KEDA runs
      ports:
        - port: redis
