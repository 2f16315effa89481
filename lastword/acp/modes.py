"""Which of a session's modes asks before it acts, and how that one is set. No I/O."""

from dataclasses import dataclass

from lastword_shared.codec import Json, as_objects, as_string, dig
from lastword_shared.errors import LastwordError

ASKING = ("ask", "approve", "read-only", "default")
"""The first of these that an agent offers is taken. Codex asks in `read-only`, and Claude Code and
Gemini CLI in `default`."""


class NoSuchMode(LastwordError):
    pass


@dataclass(frozen=True, slots=True)
class OfferedModes:
    """The modes that a session has."""

    modes: tuple[str, ...] = ()
    option: str = ""
    """The id of the config option that sets them, unless they are offered as modes."""


NO_MODES = OfferedModes()


class Modes:
    def __init__(self, session: Json, stated: str | None, earlier: OfferedModes = NO_MODES) -> None:
        """`session` is the agent's reply that opened the session. That of a load need not name the
        modes, and then the `earlier` ones count."""
        modes, option = dig(session, dict, "modes"), _mode_option(session)
        listed = [as_string(mode.get("id")) for mode in as_objects(modes.get("availableModes"))]
        offer = (
            OfferedModes((*listed,))
            if listed
            else OfferedModes(_values(option), as_string(option.get("id")))
        )
        self.offer = offer if offer.modes else earlier
        self.current = as_string(modes.get("currentModeId") or option.get("currentValue"))
        self.wanted = stated or next((mode for mode in ASKING if mode in self.offer.modes), "")
        if stated and stated not in self.offer.modes:
            offered = ", ".join(self.offer.modes) or "none"
            raise NoSuchMode(f"--mode {stated}: the agent has no such mode; it offers {offered}")

    @property
    def is_wrong(self) -> bool:
        return self.wanted not in ("", self.current)

    def note(self, update: Json) -> None:
        if update.get("sessionUpdate") == "current_mode_update":
            self.current = as_string(update.get("currentModeId") or update.get("modeId"))
        elif self.wanted in _values(option := _mode_option(update)):
            self.current = as_string(option.get("currentValue"))

    def request(self) -> tuple[str, Json]:
        """The method and the parameters that set the wanted mode."""
        if option := self.offer.option:
            return "session/set_config_option", {"configId": option, "value": self.wanted}
        return "session/set_mode", {"modeId": self.wanted}


def _mode_option(holder: Json) -> Json:
    options = as_objects(holder.get("configOptions"))
    return next((each for each in options if "mode" in (each.get("category"), each.get("id"))), {})


def _values(option: Json) -> tuple[str, ...]:
    groups = as_objects(option.get("options"))
    choices = (each for group in groups for each in as_objects(group.get("options", group)))
    return tuple(as_string(choice.get("value")) for choice in choices)
