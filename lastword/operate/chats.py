"""`lastword chats`."""

from lastword.operate.printer import Table
from lastword_producer.operations.table import Report, shortened


def view(report: Report) -> list[Table]:
    rows = [
        (each["chat"], each["sender"], shortened(each["name"], 40), each["asked_at"])
        for each in report["chats"]
    ]
    if not rows:
        who = "Nobody" if report["sender"] is None else "Nobody with this id or name"
        return [[[f"{who} has asked within the retention."]]]
    return [[("CHAT", "SENDER", "NAME", "LAST ASKED"), *rows]]
