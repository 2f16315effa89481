"""An approval rule as a tool or the settings state it. `import lastword` loads this module."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Approval:
    """Who must approve a tool's calls, and where. By default it is the asker, in their own chat."""

    approvers: tuple[str, ...] = ()
    chat: str | None = None
    accounts: tuple[str, ...] = ()
    """It covers the questions of these accounts alone, if it names any."""
    self_approval: bool | None = None
    """Whether the asker may decide. By default they may not if other approvers are listed too."""
    mention: bool = False
    """Whether the prompt alerts the approvers."""
