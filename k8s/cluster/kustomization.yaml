# The same roles on a Redis Cluster of three primaries, each with a replica. The Secret's `url` is
# redis+cluster://:PASSWORD@lastword-redis:6379, and its `password` is that of the nodes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lastword

resources:
  - ../base
  - nodes.yaml

patches:
  - path: redis.yaml
