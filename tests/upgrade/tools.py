"""The tools of the agent whose turns are recorded."""

from lastword import File


def look_up(order: int) -> str:
    """Look up an order."""
    return f"Order {order} is in Lyon."


def write_report() -> File:
    """Give the user the report."""
    return File("report.txt", b"forty-two\r\n\x00\xff", "text/plain")


def pay(to: str) -> str:
    """Pay an invoice."""
    return f"Paid {to}."


def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."
