# Turns the one Redis into six nodes. Each announces its name, since a pod's address does not last.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lastword-redis
spec:
  serviceName: lastword-redis-nodes
  replicas: 6
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: lastword-redis}
      containers:
        - name: redis
          command: [
            redis-server,
            --dir, /data,
            --appendonly, "yes",
            --appendfsync, always,
            --save, "",
            --maxmemory, 1gb,
            --maxmemory-policy, noeviction,
            --requirepass, $(REDISCLI_AUTH),
            --masterauth, $(REDISCLI_AUTH),
            --cluster-enabled, "yes",
            --cluster-node-timeout, "5000",
            --cluster-require-full-coverage, "no",
            --cluster-announce-hostname, $(POD).lastword-redis-nodes,
            --cluster-preferred-endpoint-type, hostname,
          ]
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
