# every-role.yaml adds the probes, the security context and the rest.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lastword-delivery
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: delivery}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: delivery}
    spec:
      containers:
        - name: lastword
          args: [delivery]
          envFrom:
            - secretRef:
                name: lastword-platforms
          resources:
            requests: {cpu: 150m, memory: 128Mi}
            limits: {memory: 768Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lastword-delivery
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # no pod is ready while Redis is away
  selector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: delivery}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: lastword-delivery
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: lastword-delivery}
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 400m}
