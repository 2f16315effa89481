# As ../keda, for a deployment with shards.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lastword

resources:
  - ../cluster
  - scaling.yaml

patches:
  # KEDA makes its own autoscalers for these two.
  - target:
      kind: HorizontalPodAutoscaler
      name: lastword-(agent|delivery)
    patch: |
      $patch: delete
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata:
        name: any
