"""Writes monitoring/alerts.yml as a PrometheusRule, since kustomize cannot include a plain file."""

from pathlib import Path
from textwrap import indent

ROOT = Path(__file__).resolve().parent.parent
HEAD = """\
# scripts/copy_alerts.py writes this file. Change monitoring/alerts.yml, and run that.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: lastword
spec:
"""

if __name__ == "__main__":
    alerts = (ROOT / "monitoring/alerts.yml").read_text()
    (ROOT / "k8s/prometheus/rules.yaml").write_text(HEAD + indent(alerts, "  "))
