"""A stdio MCP server of the older protocol that dies or hangs on request, and starts quickly."""

import json
import os
import sys
import time

EITHER = {"type": "object", "oneOf": [{"properties": {name: {"type": "string"}}} for name in "ab"]}
NAMES = ["pid", "die", "hang", "a.b", "a_b", "long" * 20]


def answer(method, params):
    if method == "initialize":
        info = {"name": "faulty", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        index = int(params.get("cursor", 0))
        more = {"nextCursor": str(index + 1)} if index + 1 < len(NAMES) else {}
        return {"tools": [{"name": NAMES[index], "inputSchema": EITHER}], **more}
    if method != "tools/call":
        return None
    if params["name"] == "die":
        sys.exit(1)
    if params["name"] == "hang":
        time.sleep(120)
    text = str(os.getpid()) if params["name"] == "pid" else params["name"]
    return {"content": [{"type": "text", "text": text}]}


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        result = answer(request["method"], request.get("params") or {})
        body = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
