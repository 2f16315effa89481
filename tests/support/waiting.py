import asyncio
import inspect
import time


async def until(condition, within=30):
    """Waits for a condition, plain or async, to give something true, and returns that."""
    deadline = time.monotonic() + within
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"waited for {inspect.getsource(condition).strip()}"
        await asyncio.sleep(0.01)
