"""What the doctor says of the journal's sinks: each hook, and the archive."""

import asyncio
from contextlib import aclosing, suppress
from urllib.parse import urlsplit

from lastword_producer.operations.reports import duration
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import API
from lastword_shared.model.journal import ARCHIVE
from lastword_shared.platform.http import proxy_for
from lastword_shared.settings import Settings
from lastword_shared.settings.hooks import HookSettings
from lastword_shared.store import Store
from .redis_checks import Finding

LATE_SECONDS = 60


async def check_hook(hook: HookSettings, settings: Settings) -> list[Finding]:
    """Sends no event, since a backend would act on one."""
    findings = [await _check_endpoint(hook)]
    findings += await _check_progress(
        settings,
        hook.sink_name,
        setting="the same `hooks` in its settings",
        if_failing="see the endpoint's log, and check that it has the same secret",
        if_late="have the endpoint answer first, and work later",
    )
    unknown = set(hook.accounts) - {"*", API, *settings.all_accounts()}
    if unknown and not settings.secret_key:  # With that, accounts can be added at run time.
        names = ", ".join(sorted(unknown))
        findings.append(Finding("warning", f"its `accounts` names {names}, which is no account"))
    return findings


async def check_archive(settings: Settings) -> list[Finding]:
    if not settings.archive.url:
        return []
    settings.archive.require_extra()
    return [await _check_database(settings)] + await _check_progress(
        settings,
        ARCHIVE,
        setting="LASTWORD_ARCHIVE__URL",
        if_failing="check the watchdog's LASTWORD_ARCHIVE__URL",
        if_late="see the load on its database and on the watchdog",
    )


async def _check_endpoint(hook: HookSettings) -> Finding:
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


async def _check_database(settings: Settings) -> Finding:
    from lastword_shared.archive.database import ArchiveAway, Database

    if settings.archive.is_yet_to_be_made():  # If made here, it would be this user's alone.
        file = settings.archive.file
        return Finding("warning", f"there is no {file} yet: the watchdog makes it when it starts")
    try:
        async with aclosing(Database(settings.archive)) as database, database.writing():
            return Finding("ok", "its database can be written, and has the current schema")
    except ArchiveAway as error:
        return Finding("problem", f"{error}; check LASTWORD_ARCHIVE__URL")


async def _check_progress(
    settings: Settings, name: str, *, setting: str, if_failing: str, if_late: str
) -> list[Finding]:
    """Says how far the sink has read, if Redis knows it."""
    sinks = []
    if settings.redis_url:
        with suppress(Unavailable):  # The check of Redis says so.
            async with aclosing(Store(settings)) as store:
                sinks = await store.journal.list_sinks()
    if not (sink := next((each for each in sinks if each.name == name), None)):
        return []
    behind = f"it is {duration(sink.behind_seconds)} behind"
    if not sink.is_served:
        return [Finding("warning", f"no watchdog serves it: start one, with {setting}")]
    if sink.error:
        return [Finding("problem", f"{sink.error}, so {behind}: {if_failing}")]
    if sink.behind_seconds > LATE_SECONDS:
        return [Finding("warning", f"{behind}: {if_late}")]
    return [Finding("ok", "it is up to date")]
