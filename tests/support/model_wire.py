"""A model's reply in each API's format: one body, or (event, carries text) pairs."""

import json
from dataclasses import dataclass

INPUT_TOKENS, OUTPUT_TOKENS = 11, 7
SIGNATURE = "signed-thinking"


@dataclass
class Content:
    text: list[str]
    reasoning: list[str]
    calls: list[tuple[str, str, str]]
    truncated: bool = False


def encode(event):
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if isinstance(event.get("type"), str) else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _fragments(arguments):
    return [arguments[at : at + 5] for at in range(0, len(arguments), 5)]


def chunk(finish=None, **delta):
    """One Chat Completions event."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _chat_body(content):
    message = {"role": "assistant", "content": "".join(content.text) or None}
    if content.reasoning:
        message["reasoning_content"] = "".join(content.reasoning)
    for call_id, name, arguments in content.calls:
        call = {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }
        message.setdefault("tool_calls", []).append(call)
    reason = "length" if content.truncated else "tool_calls" if content.calls else "stop"
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS},
    }


def _chat_events(content):
    body = _chat_body(content)
    yield chunk(role="assistant"), False
    yield from ((chunk(reasoning_content=delta), False) for delta in content.reasoning)
    yield from ((chunk(content=delta), True) for delta in content.text)
    for index, (call_id, name, arguments) in enumerate(content.calls):
        call = {"index": index, "id": call_id, "type": "function", "function": {"name": name}}
        yield chunk(tool_calls=[call]), False
        for piece in _fragments(arguments):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]), False
    yield chunk(body["choices"][0]["finish_reason"]), False
    yield body | {"choices": []}, False
    yield b"data: [DONE]\n\n", False


def _responses_parts(content):
    """Each output item, with the name and the pieces of its deltas."""
    if content.reasoning:
        summary = [{"type": "summary_text", "text": "".join(content.reasoning)}]
        item = {"type": "reasoning", "summary": summary, "encrypted_content": SIGNATURE}
        yield item, "reasoning_summary_text", content.reasoning
    if content.text:
        parts = [{"type": "output_text", "text": "".join(content.text)}]
        yield (
            {"type": "message", "role": "assistant", "content": parts},
            "output_text",
            content.text,
        )
    for call_id, name, arguments in content.calls:
        item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        yield item, "function_call_arguments", _fragments(arguments)


def _responses_body(content):
    return {
        "status": "incomplete" if content.truncated else "completed",
        "error": None,
        "output": [item for item, _, _ in _responses_parts(content)],
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def _responses_events(content):
    yield {"type": "response.created", "response": {"status": "in_progress"}}, False
    for item, name, deltas in _responses_parts(content):
        yield {"type": "response.output_item.added", "item": {"type": item["type"]}}, False
        for delta in deltas:
            yield {"type": f"response.{name}.delta", "delta": delta}, name == "output_text"
        yield {"type": "response.output_item.done", "item": item}, False
    body = _responses_body(content)
    yield {"type": f"response.{body['status']}", "response": body}, False


def _anthropic_body(content):
    blocks = []
    if thinking := "".join(content.reasoning):
        blocks.append({"type": "thinking", "thinking": thinking, "signature": SIGNATURE})
    if text := "".join(content.text):
        blocks.append({"type": "text", "text": text})
    for call_id, name, arguments in content.calls:
        try:
            value = json.loads(arguments)
        except ValueError:
            value = {}
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": value})
    reason = "max_tokens" if content.truncated else "tool_use" if content.calls else "end_turn"
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    return {"type": "message", "content": blocks, "stop_reason": reason, "usage": usage}


def _anthropic_parts(content):
    """Each block as it starts, with its deltas."""
    if content.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": delta} for delta in content.reasoning]
        signature = {"type": "signature_delta", "signature": SIGNATURE}
        yield {"type": "thinking", "thinking": ""}, [*deltas, signature]
    if content.text:
        yield (
            {"type": "text", "text": ""},
            [{"type": "text_delta", "text": d} for d in content.text],
        )
    for call_id, name, arguments in content.calls:
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in _fragments(arguments)]
        yield {"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas


def _anthropic_events(content):
    yield {"type": "message_start", "message": {"usage": {"input_tokens": INPUT_TOKENS}}}, False
    for index, (block, deltas) in enumerate(_anthropic_parts(content)):
        yield {"type": "content_block_start", "index": index, "content_block": block}, False
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}, "text" in delta
        yield {"type": "content_block_stop", "index": index}, False
    end = {"stop_reason": _anthropic_body(content)["stop_reason"]}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": OUTPUT_TOKENS}}, False
    yield {"type": "message_stop"}, False


FORMATS = {
    "openai-chat": (_chat_body, _chat_events),
    "openai-responses": (_responses_body, _responses_events),
    "anthropic": (_anthropic_body, _anthropic_events),
}
