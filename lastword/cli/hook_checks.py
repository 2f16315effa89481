"""What the doctor says of a hook. It sends no event, since a backend would act on one."""

import asyncio
from contextlib import aclosing, suppress
from urllib.parse import urlsplit

from lastword_producer.operations.table import duration
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import API
from lastword_shared.platform.http import proxy_for
from lastword_shared.settings import Settings
from lastword_shared.settings.hooks import HookSettings
from lastword_shared.store import Store
from .redis_checks import Finding

LATE_SECONDS = 60


async def check_hook(hook: HookSettings, settings: Settings) -> list[Finding]:
    findings = [await _connection(hook), *await _progress(hook, settings)]
    unknown = set(hook.accounts) - {"*", API, *settings.all_accounts()}
    if unknown and not settings.secret_key:  # With that, accounts can be added at run time.
        names = ", ".join(sorted(unknown))
        findings.append(Finding("warning", f"its `accounts` names {names}, which is no account"))
    return findings


async def _connection(hook: HookSettings) -> Finding:
    if proxy_for(hook.url):
        return Finding("warning", "its endpoint was not tried, since it is behind a proxy")
    url = urlsplit(hook.url)
    is_tls = url.scheme == "https"
    port = url.port or (443 if is_tls else 80)
    try:
        _, writer = await asyncio.open_connection(url.hostname, port, ssl=is_tls)
    except OSError as error:
        advice = "check its url, its certificate and the network"
        return Finding("problem", f"it takes no connection ({type(error).__name__}): {advice}")
    writer.transport.abort()
    return Finding("ok", "its endpoint takes connections")


async def _progress(hook: HookSettings, settings: Settings) -> list[Finding]:
    sinks = []
    if settings.redis_url:
        with suppress(Unavailable):  # The check of Redis says so.
            async with aclosing(Store(settings)) as store:
                sinks = await store.journal.list_sinks()
    if not (sink := next((each for each in sinks if each.name == hook.sink_name), None)):
        return []
    behind = f"it is {duration(sink.behind_seconds)} behind"
    if not sink.is_served:
        advice = "start one, with the same `hooks` in its settings"
        return [Finding("warning", f"no watchdog serves it: {advice}")]
    if sink.error:
        advice = "see the endpoint's log, and check that it has the same secret"
        return [Finding("problem", f"{sink.error}, so {behind}: {advice}")]
    if sink.behind_seconds > LATE_SECONDS:
        return [Finding("warning", f"{behind}: have the endpoint answer first, and work later")]
    return [Finding("ok", "it is up to date")]
