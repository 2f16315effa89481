# every-role.yaml adds the probes, the security context and the rest.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lastword-ingress
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: ingress}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: ingress}
    spec:
      containers:
        - name: lastword
          args: [ingress]
          envFrom:
            - secretRef:
                name: lastword-platforms
            - secretRef:
                name: lastword-journal
                optional: true
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 768Mi}
          lifecycle:
            preStop:  # lets the Service stop sending requests here first
              exec:
                command: [sleep, "5"]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lastword-ingress
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # no pod is ready while Redis is away
  selector:
    matchLabels: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: ingress}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: lastword-ingress
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: lastword-ingress}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 200m}
---
apiVersion: v1
kind: Service
metadata:
  name: lastword-ingress
spec:
  selector: {app.kubernetes.io/name: lastword, app.kubernetes.io/component: ingress}
  ports:
    - {name: http, port: 80, targetPort: http}
