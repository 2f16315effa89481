# every-role.yaml adds the probes, the security context and the rest.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lastword-watchdog
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: watchdog}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: watchdog}
    spec:
      containers:
        - name: lastword
          args: [watchdog]
          envFrom:
            - secretRef:
                name: lastword-journal
                optional: true
          resources:
            requests: {cpu: 25m, memory: 96Mi}
            limits: {memory: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lastword-watchdog
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # no pod is ready while Redis is away
  selector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: watchdog}
