"""The id by which an agent with a memory of its own knows a conversation. It lasts until /new."""

from .responder import Assignment


def conversation_id(assignment: Assignment) -> str:
    """A conversation is named after its first turn, and so is its first thread."""
    turn, state = assignment.turn, assignment.checkpoint
    names = (
        turn.conversation.kept.get("conversation"),
        state.kept.get("conversation"),
        turn.conversation.kept.get("thread"),
        turn.resumes and state.exchange.thread,
        assignment.history and assignment.history[0][0].turn,
    )
    return next((name for name in names if isinstance(name, str) and name), turn.id)
