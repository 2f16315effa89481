"""A tool with which the agent hands its chat over to your staff.

    LASTWORD_AGENT__TOOLS=examples/hand_over.py lastword up

The chat then shows in `lastword paused` and in the console, and a hook gets `chat.paused`.
"""

import lastword


def hand_over(reason: str) -> str:
    """Hand this chat over to a member of staff, if the person asks for one or you cannot help.

    Args:
        reason: What staff need to know, in one sentence.
    """
    lastword.pause_chat(reason)
    return "Staff will take over. Say so in one sentence, and call no further tool."
