# All that the tests change in the manifests, for a node that is emulated, and so very slow.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/progressDeadlineSeconds, value: 3600}
      - {op: replace, path: /spec/template/spec/containers/0/startupProbe/periodSeconds, value: 30}
      - {op: replace, path: /spec/template/spec/containers/0/livenessProbe/timeoutSeconds, value: 30}
      - {op: replace, path: /spec/template/spec/containers/0/readinessProbe/timeoutSeconds, value: 30}
  # To start a program in a container takes seconds here.
  - target: {kind: StatefulSet}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/readinessProbe/periodSeconds, value: 60}
      - {op: replace, path: /spec/template/spec/containers/0/readinessProbe/timeoutSeconds, value: 60}
  # One replica of each role.
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 1}
  - target: {kind: Deployment, name: lastword-watchdog}
    patch: |
      - {op: replace, path: /spec/replicas, value: 1}
