from lastword_shared.store import Store
from lastword_workers.watchdog import Watchdog


async def sweep(settings, **options):
    """One round of a watchdog, on a link of its own.

    The test's link may have been idle while a process started. It would then grant the grace that
    follows a pause, and judge nobody gone.
    """
    store = Store(settings)
    try:
        await Watchdog(store, settings).sweep(**options)
    finally:
        await store.close()
