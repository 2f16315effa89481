# every-role.yaml adds the probes, the security context and the rest.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lastword-agent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: agent}
    spec:
      containers:
        - name: lastword
          args: [agent]
          envFrom:
            - secretRef:
                name: lastword-models
          resources:
            requests: {cpu: 150m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lastword-agent
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # no pod is ready while Redis is away
  selector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: agent}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: lastword-agent
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: lastword-agent}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 400m}
