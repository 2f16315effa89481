# The lastword.yaml of every role (docs/settings.md).
# An account's settings all go in the Secret lastword-platforms: a section without its token would
# stop the roles that are not given that Secret.
log:
  format: json
agent:
  tools: []  # such as [tools.py], with that file listed in kustomization.yaml
