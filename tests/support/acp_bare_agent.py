"""The least that passes for an ACP agent: no package, no modes, no loading, and bad manners.

It repeats its prompt, unless the prompt's last line is one of the words below.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def send(**message):
    print("\x1b[2K" + json.dumps(message), flush=True)


def update(**fields):
    send(method="session/update", params={"sessionId": "s", "update": fields})


def say(text):
    update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})


def ask(kinds, **call):
    options = [{"optionId": kind, "kind": kind} for kind in kinds]
    asked = {"sessionId": "s", "toolCall": {"toolCallId": "1"} | call, "options": options}
    send(id="ask", method="session/request_permission", params=asked)
    outcome = json.loads(input())["result"]["outcome"]
    say(outcome.get("optionId", outcome["outcome"]))


def answer(text):
    match text.splitlines()[-1]:
        case "noise":
            print("Starting...\n[1, 2]\n{broken", flush=True)
            sys.stdout.buffer.write(b"\xff\xfe\n")
            sys.stderr.write("x" * 5_000_000)
            update(sessionUpdate="tool_call", toolCallId="1", rawOutput="y" * 5_000_000)
            update(sessionUpdate="tool_call_update", toolCallId="1", status="completed")
            update(sessionUpdate="tool_call_update", toolCallId="1", title="Too late")
            send(id="read", method="fs/read_text_file", params={"path": "journal"})
            say(json.loads(input())["error"]["message"])
        case "edit":
            same = "line\n" * 9000
            change = {"path": "a.txt", "oldText": f"{same}old", "newText": f"{same}new"}
            about = {"content": [{"type": "diff"} | change], "locations": [{"path": "a.txt"}]}
            ask(["allow_once"], kind="edit", title="Edit `a`", **about)
        case "always":
            ask(["allow_always", "reject_once"], title="Anything")
        case "daemon":
            script = "trap '' TERM; sleep 600 & echo $! > daemon"
            subprocess.run(script, shell=True, start_new_session=True, check=True)
            say("Started.")
        case "hang":
            say("Hanging.")
            time.sleep(600)
        case _:
            say(text)


with Path("journal").open("a") as journal:
    journal.write(json.dumps({"what": "start", "pid": os.getpid()}) + "\n")
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "session/prompt":
        answer("\n".join(block["text"] for block in request["params"]["prompt"]))
    if "id" in request:
        send(id=request["id"], result={"sessionId": "s"})
