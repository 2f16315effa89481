"""All access to Redis. Each step that must be atomic is a named script in lua/.

Any method raises `Unavailable` while Redis is away or cannot take writes, and is safe to repeat.
"""

from lastword_shared.errors import SettingsError
from lastword_shared.settings import Settings
from lastword_shared.store.access import Access
from lastword_shared.store.accounts import Accounts
from lastword_shared.store.chats import Chats
from lastword_shared.store.erasures import Erasures
from lastword_shared.store.files import Files
from lastword_shared.store.hosted import HostedChats
from lastword_shared.store.intake import Intake
from lastword_shared.store.passes import Passes
from lastword_shared.store.people import People
from lastword_shared.store.prompts import Prompts
from lastword_shared.store.providers import Providers
from lastword_shared.store.questions import Questions
from lastword_shared.store.quota import Quota
from lastword_shared.store.retries import Retries
from lastword_shared.store.routing import Routing
from lastword_shared.store.samples import Samples
from lastword_shared.store.schedule import Schedule
from lastword_shared.store.shards import Shards
from lastword_shared.store.sources import Sources
from lastword_shared.store.traces import Traces
from lastword_shared.store.turns import Turns
from lastword_shared.store.usage import Usage
from lastword_shared.store.watch import Watch


class Store:
    def __init__(self, settings: Settings, shards: Shards | None = None) -> None:
        self.shards = shards or Shards(
            _url(settings), settings.prefix, settings.retention_seconds, settings.shard_count
        )
        self.shards.layout.is_kept = not settings.is_private
        self.link = self.shards.home
        """This is only for facts of the whole fleet. `shards` finds the link of anything else."""
        self.routing = Routing(settings)
        self.intake = Intake(self.shards, settings.limits, self.routing)
        self.questions = Questions(self.shards, self.intake)
        self.schedule = Schedule(self.shards, self.intake)
        self.sources = Sources(self.shards)
        self.turns = Turns(self.shards)
        self.files = Files(self.shards)
        self.chats = Chats(self.shards)
        self.hosted = HostedChats(self.shards, settings.limits)
        self.passes = Passes(self.shards)
        self.prompts = Prompts(self.shards)
        self.providers = Providers(self.shards)
        self.retries = Retries(self.shards, settings.limits)
        self.people = People(self.shards)
        self.quota = Quota(self.shards, settings.limits)
        self.traces = Traces(self.shards)
        self.erasures = Erasures(self.shards)
        self.samples = Samples(self.shards)
        self.accounts = Accounts(self.link)
        self.access = Access(self.shards)
        self.usage = Usage(self.link, settings)
        self.watch = Watch(self.shards)

    async def close(self) -> None:
        await self.shards.close()


def _url(settings: Settings) -> str:
    if settings.redis_url is None:
        raise SettingsError(
            "LASTWORD_REDIS_URL is not set: name the Redis that the roles share, "
            "as in redis://localhost:6379, or install redis-server and start `lastword up`"
        )
    return settings.redis_url.get_secret_value()
