import re
from typing import get_args

import pytest
from prometheus_client import Counter, Gauge, Histogram

from lastword_shared.model.events import Status
from lastword_shared.platform.adapter import Outcome
from lastword_shared.telemetry import metrics
from tests.support.deployment import documents, rows

RULES = documents("monitoring/alerts.yml")[0]["groups"][0]["rules"]
TABLES = rows("docs/monitoring.md")
LABELS = {
    metric.describe()[0].name + "_total" * isinstance(metric, Counter): set(metric._labelnames)
    for metric in vars(metrics).values()
    if isinstance(metric, Counter | Gauge | Histogram)
}


@pytest.fixture
async def values(store):
    """What the labels that alerts select on can hold."""
    return {
        "outcome": {outcome.__name__.lower() for outcome in get_args(Outcome)},
        "stage": set((await store.fleet.backlog()).counts),
        "status": set(get_args(Status)),
        "since": {"accepted", "final"},
    }


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_reads_only_what_is_reported(rule, values):
    (name,) = {name.removesuffix("_bucket") for name in re.findall(r"lastword_\w+", rule["expr"])}
    grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", rule["expr"]))))
    assert grouped - {"le"} <= LABELS[name]
    assert set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])) <= grouped
    for label, wanted in re.findall(r'(\w+)=~?"(.*?)"', rule["expr"]):
        assert label in LABELS[name]
        assert set(wanted.split("|")) <= values[label]


def test_the_docs_list_every_metric_with_its_labels():
    listed = {
        name: set(re.findall(r"`(\w+)`", cells[0]))
        for name, cells in TABLES.items()
        if name.startswith("lastword_")
    }
    assert listed == LABELS


def test_the_docs_list_every_stage(values):
    assert values["stage"] <= TABLES.keys()


def test_the_docs_list_every_alert_with_its_severity():
    listed = {name: cells[0] for name, cells in TABLES.items() if name.startswith("Lastword")}
    assert listed == {rule["alert"]: rule["labels"]["severity"] for rule in RULES}
