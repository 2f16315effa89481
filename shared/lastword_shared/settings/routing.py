"""Which agent answers in which chat."""

from lastword_shared.model.address import Address
from lastword_shared.settings import Settings
from lastword_shared.settings.agents import DEFAULT, WhenBusy


class Routing:
    def __init__(self, settings: Settings) -> None:
        self.accounts = {name: each.agent for name, each in settings.all_accounts().items()}
        """It has each account's agent. Whoever adds an account at run time adds it here."""
        self._chats = {chat: name for name, each in settings.agents.items() for chat in each.chats}
        self.when_busy = settings.agent.when_busy
        self._when_busy = {name: each.when_busy for name, each in settings.agents.items()}
        self._default = DEFAULT if DEFAULT in settings.agents else ""

    def agent_for(self, chat: Address) -> str:
        """Returns a name in `agents`, or nothing for the `agent` section."""
        return self.bound_to(chat) or self.accounts.get(chat.account) or self._default

    def bound_to(self, chat: Address) -> str | None:
        """Returns the agent that names this chat among its `chats`."""
        return self._chats.get(str(chat)) or self._chats.get(chat.room)

    def forget_agents(self) -> None:
        """Leaves the choice to the agent role. A program's settings need not be the fleet's."""
        self.accounts, self._chats, self._default = {}, {}, ""

    def when_busy_in(self, chat: Address) -> WhenBusy:
        return self._when_busy.get(self.agent_for(chat)) or self.when_busy
