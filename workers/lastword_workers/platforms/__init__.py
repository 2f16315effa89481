"""One adapter for each platform, imported only when an account needs it."""

from lastword_shared.plugins import import_platform
from lastword_shared.settings.accounts import Account
from lastword_workers.platforms.base import Adapter


def open_adapter(account: Account) -> Adapter:
    """Each platform's module names its adapter class `ADAPTER`."""
    adapter: Adapter = import_platform(__name__, account.platform).ADAPTER(account)
    return adapter
