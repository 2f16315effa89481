# One Redis. It has no disruption budget, which would block every drain of its node.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lastword-redis
spec:
  serviceName: lastword-redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: lastword-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lastword-redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: redis
          image: redis:7.4-alpine
          command: [
            redis-server,
            --dir, /data,
            --appendonly, "yes",
            --appendfsync, always,
            --save, "",
            --maxmemory, 1gb,
            --maxmemory-policy, noeviction,
            --requirepass, $(REDISCLI_AUTH),
          ]
          env:
            - name: REDISCLI_AUTH  # redis-cli reads it too, in the probe and under kubectl exec
              valueFrom:
                secretKeyRef:
                  name: lastword-redis
                  key: password
          ports:
            - name: redis
              containerPort: 6379
          livenessProbe:  # not PING, which fails for as long as the data is loading
            tcpSocket: {port: redis}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {memory: 2Gi}  # twice maxmemory, for the fork that rewrites the log
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: lastword-redis
spec:
  # Not headless: its address then outlives the pod's, and no client waits for DNS to catch up.
  selector: {app.kubernetes.io/name: lastword-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lastword-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lastword-redis}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: lastword}
      ports:
        - port: redis
