import pytest

from lastword_shared.model.messages import File
from tests.support.operating import Cli


@pytest.fixture
def cli(settings, monkeypatch, capsys, tmp_path):
    cli = Cli(monkeypatch, capsys, tmp_path)
    cli.set(REDIS_URL=settings.redis_url.get_secret_value(), PREFIX=settings.prefix)
    if settings.shards:
        cli.set(SHARDS=settings.shards)
    return cli


@pytest.fixture
async def dead_turn(pipeline):
    """An answer with a file, which died because the bot was blocked. Delivery keeps running."""
    blocked = pipeline.telegram.refuse(403, "Forbidden: bot was blocked by the user", times=99)
    writer = await pipeline.writer()
    writer.text("Here is the report.")
    await writer.file(File("report.txt", b"figures", "text/plain"))
    turn = await pipeline.finish(writer)
    await pipeline.start("delivery")
    await pipeline.state(turn, "dead")
    blocked.times = 0
    return turn
