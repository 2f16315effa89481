# The Secrets lastword-redis, lastword-models, lastword-platforms and lastword-journal are yours to make: docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lastword

resources:
  - namespace.yaml
  - ingress.yaml
  - agent.yaml
  - delivery.yaml
  - watchdog.yaml
  - network.yaml
  - redis.yaml  # remove this line to use a managed Redis

patches:
  - path: every-role.yaml
    target:
      kind: Deployment

images:
  - name: lastword
    newName: registry.example.com/lastword  # where you pushed the image
    newTag: 0.2.0

# Mounted in each role's working folder. Add tool files to the list. A change restarts the pods.
configMapGenerator:
  - name: lastword
    files:
      - lastword.yaml=settings.yaml
