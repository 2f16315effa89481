"""A job that outlives any restart of lastword. It shows its plan, and with `when_busy: steer` a
message such as "skip the docs" changes it on the way.

pip install uvicorn ./client
uvicorn --app-dir examples/agents with_a_long_job:app
"""

import asyncio

from lastword_client import agent_app

TARGETS = ["server", "worker", "app", "docs"]


async def build(target):
    await asyncio.sleep(20)


async def answer(question, turn):
    # Should this process die too, the function is called again and finds how far it came.
    job = question.state or {}
    if job.get("turn") != question.turn:
        job = {"turn": question.turn, "built": [], "left": list(TARGETS)}

    while job["left"]:
        target, *later = job["left"]
        plan = [(name, "done") for name in job["built"]] + [(target, "running")]
        await turn.plan(plan + [(name, "pending") for name in later])
        await turn.tool("build", title=target)
        await build(target)
        while turn.has_remark:
            words = (await turn.remark()).lower().split()
            later = [name for name in later if not ("skip" in words and name in words)]
            await turn.text(f"Still to build: {', '.join(later) or 'nothing'}.\n\n")
        job |= {"built": [*job["built"], target], "left": later}
        await turn.keep(job)  # It is stored with the result that follows.
        await turn.tool("build", "done")

    await turn.plan([(name, "done") for name in job["built"]])
    return f"I have built: {', '.join(job['built'])}."


app = agent_app(answer, rejoin=True)
