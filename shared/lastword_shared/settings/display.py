"""What is shown beside the answer, and how it is spoken."""

from typing import Literal

from lastword_shared.settings.fields import Section


class DisplaySettings(Section):
    show_reasoning: bool = False
    tool_status: Literal["transient", "kept", "off"] = "transient"
    label: str = "lastword"
    streaming: bool = True


class SpeechSettings(Section):
    command: str | None = None
