"""One adapter for each platform, imported only when an account needs it."""

from lastword_shared.plugins import import_platform
from lastword_shared.seam.adapter import Adapter
from lastword_shared.settings.accounts import Account


def open_adapter(account: Account) -> Adapter:
    """Each platform's module names its adapter class `ADAPTER`."""
    adapter: Adapter = import_platform(account.platform, "send").ADAPTER(account)
    return adapter
