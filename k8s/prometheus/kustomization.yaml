# For the Prometheus Operator. Apply it beside k8s or k8s/keda.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lastword

resources:
  - pods.yaml
  - rules.yaml

labels:
  - pairs:
      release: kube-prometheus-stack  # what your Prometheus's podMonitorSelector and ruleSelector ask for
