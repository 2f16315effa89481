"""A plain function as an agent. It keeps a list, and asks before it clears that.

pip install uvicorn ./client
uvicorn --app-dir examples/agents with_a_function:app
"""

from lastword_client import agent_app


@agent_app
async def app(question, turn):
    items = (question.state or {}).get("items", [])
    words = question.text.rpartition("</quote>")[2].strip()  # Any quotations come first.
    if words != "clear":
        items.append(words)
    elif "approval" not in question.decisions:
        return await turn.ask(f"Clear all {len(items)} items?")
    elif question.decisions["approval"]:
        items = []
    await turn.keep({"items": items})
    return f"Your list: {', '.join(items) or 'nothing'}."
