"""The web chat that `lastword up` opens when it has no account, and links to any web chat."""

from lastword_platforms.web.settings import WebSettings
from lastword_shared.protocol.address import Address
from lastword_shared.seam.hosting import PassRequest, issue_pass
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.outage import patiently

CHAT = Address("web", "local")
PASS_SECONDS = 86_400

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def with_local_chat(settings: Settings) -> Settings | None:
    """Returns None if the settings say anything about accounts, or others could reach the port."""
    # With a key, accounts may be added at run time.
    has_accounts = settings.all_accounts() or settings.secret_key
    if has_accounts or getattr(settings, CHAT.account) or settings.http.host not in _LOOPBACK:
        return None
    return settings.model_copy(update={CHAT.account: WebSettings(enabled=True)})


async def local_link(settings: Settings, port: int) -> str:
    account, wanted = settings.all_accounts()[CHAT.account], PassRequest(seconds=PASS_SECONDS)
    store, url = Store(settings), own_url(settings.http.host, port)
    try:
        issued = await patiently(lambda: issue_pass(store.passes, account, CHAT, wanted, url))
    finally:
        await store.close()
    return str(issued["url"])


def own_url(host: str, port: int) -> str:
    """Where a browser on this machine reaches ingress."""
    host = "localhost" if host in ("0.0.0.0", "::", "") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
