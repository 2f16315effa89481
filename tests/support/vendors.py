"""Stand-ins for model vendors: what each refuses in a request, and what it adds to a reply.

The rules come from these places:

- Mistral: `MistralRequestValidatorV5` in mistral-common, and `ThinkChunk` in its Python client.
- OpenRouter: how its provider for the AI SDK joins `reasoning_details`, and which it sends back.
- OpenAI and Anthropic: the types of their SDKs, and the errors that their users report.
- DeepSeek, Gemini and Groq: the errors that their users report, and the guides quoted there.
- Gemma: its chat template wants strict alternation and no system role, and it takes no tools.
"""

import hashlib
import json
import re
import secrets
from itertools import pairwise

from tests.support.model_wire import FORMATS, SIGNATURE, Content, chunk, encode, text_of

_SKIP_SIGNATURE = "skip_thought_signature_validator"
_STANDARD_FIELDS = {"role", "content", "tool_calls", "tool_call_id"}


def _frame(**delta):
    return encode(chunk(**delta)).decode()


_THOUGHT = _frame(reasoning_content="Hm.")
_SIGNED_CHUNK = {
    "type": "thinking",
    "thinking": [{"type": "text", "text": "Hm."}],
    "signature": SIGNATURE,
    "closed": True,
}
_DETAIL = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}


class Refusal(Exception):
    pass


def demand(condition, rule):
    if not condition:
        raise Refusal(rule)


class OpenAI:
    """OpenAI's Chat Completions, whose rules the compatible servers share."""

    api = "openai-chat"
    own_fields = frozenset()
    reasons = False

    def check(self, body):
        messages = [each for each in body["messages"] if each["role"] != "system"]
        awaited = []
        for message in messages:
            demand(message.keys() <= _STANDARD_FIELDS | self.own_fields, "an unknown field")
            if message["role"] == "tool":
                demand(message["tool_call_id"] in awaited, "a result with no call")
                demand(isinstance(message["content"], str), "a result that is not text")
                awaited.remove(message["tool_call_id"])
                continue
            demand(not awaited, "a call with no result")
            demand(message["content"] or message.get("tool_calls"), "an empty message")
            for call in message.get("tool_calls", ()):
                demand(len(call["id"]) <= 40, "a long id")
                demand(re.fullmatch(r"[\w-]{1,64}", call["function"]["name"]), "a bad name")
                demand(_is_object(call["function"]["arguments"]), "malformed arguments")
                awaited.append(call["id"])
        demand(not awaited and messages[-1]["role"] != "assistant", "a bad last message")
        self.check_more(body, messages)

    def check_more(self, body, messages):
        pass

    def call_id(self):
        return f"call_{secrets.token_hex(12)}"

    def reply(self, body, text, calls, truncated=False):
        calls = [(self.call_id(), name, arguments) for name, arguments in calls]
        content = Content([text] * bool(text), ["Hm."] * self.reasons, calls, truncated)
        frames = b"".join(encode(event) for event, _ in FORMATS[self.api][1](content))
        return self.stamp(body, frames.decode()).encode()

    def stamp(self, body, frames):
        return frames


class Mistral(OpenAI):
    reasons = True

    def call_id(self):
        return secrets.token_hex(5)[:9]

    def check_more(self, body, messages):
        demand(("tool", "user") not in pairwise(_roles(messages)), "a user after a tool")
        for call in (call for each in messages for call in each.get("tool_calls", ())):
            demand(re.fullmatch("[A-Za-z0-9]{9}", call["id"]), "an id that is not of nine")
            demand(call.keys() == {"id", "type", "function"}, "an unknown field in a call")
        for message in messages:
            if message["role"] == "assistant" and isinstance(message["content"], list):
                demand(message["content"][0] == _SIGNED_CHUNK, "thinking that was changed")
                demand(all(each["text"] for each in message["content"][1:]), "an empty chunk")
            else:
                demand(message["content"] != "Mistral says so.", "thinking that was dropped")

    def stamp(self, body, frames):
        parts = [
            {"type": "thinking", "thinking": [{"type": "text", "text": text}], **more}
            for text, more in (("H", {"signature": None}), ("m.", {"signature": SIGNATURE}))
        ]
        return frames.replace(_THOUGHT, "".join(_frame(content=[part]) for part in parts))


class OpenRouter(OpenAI):
    """With a model of Anthropic's behind it."""

    own_fields = frozenset({"reasoning", "reasoning_details"})
    reasons = True

    def check_more(self, body, messages):
        whole = [_DETAIL | {"text": "Hm.", "signature": SIGNATURE}]
        for message in messages:
            if message.keys() & self.own_fields:
                demand(message.get("reasoning_details") == whole, "an invalid signature")

    def stamp(self, body, frames):
        pieces = [_frame(reasoning=t, reasoning_details=[_DETAIL | {"text": t}]) for t in "Hm."]
        signed = _frame(reasoning_details=[_DETAIL | {"signature": SIGNATURE}])
        return frames.replace(_THOUGHT, "".join(pieces) + signed)


class Groq(OpenAI):
    own_fields = frozenset({"reasoning"})
    reasons = True

    def stamp(self, body, frames):
        return frames.replace('"reasoning_content"', '"channel": "analysis", "reasoning"')


class DeepSeek(OpenAI):
    own_fields = frozenset({"reasoning_content"})
    reasons = True

    def call_id(self):
        return "call_0"

    def check_more(self, body, messages):
        demand(all(isinstance(each["content"], str | None) for each in messages), "an image")
        used_tools = False
        for message in messages:
            used_tools = message["role"] != "user" and (used_tools or "tool_calls" in message)
            if message["role"] == "assistant" and used_tools:
                demand("reasoning_content" in message, "reasoning must be passed back")


class Gemini(OpenAI):
    def check_more(self, body, messages):
        for message in messages[_last_question(messages) :]:
            for call in message.get("tool_calls", ())[:1]:
                signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                demand(signature in (SIGNATURE, _SKIP_SIGNATURE), "a missing thought_signature")

    def stamp(self, body, frames):
        extra = json.dumps({"google": {"thought_signature": SIGNATURE}})
        return frames.replace('"id": "call_', f'"extra_content": {extra}, "id": "call_')


class Gemma(OpenAI):
    def check_more(self, body, messages):
        roles = _roles(body["messages"])
        demand("tools" not in body, "tools")
        demand(roles == ["user", *["assistant", "user"] * (len(roles) // 2)], "no alternation")


class Anthropic(OpenAI):
    api = "anthropic"
    reasons = True

    def call_id(self):
        return f"toolu_{secrets.token_hex(12)}"

    def check(self, body):
        messages, awaited, seen = body["messages"], [], []
        roles = _roles(messages)
        demand(roles == ["user", *["assistant", "user"] * (len(roles) // 2)], "no alternation")
        for at, message in enumerate(messages):
            blocks = message["content"]
            demand(blocks, "an empty message")
            results = [block.get("tool_use_id") for block in blocks if "tool_use_id" in block]
            first = [block.get("tool_use_id") for block in blocks[: len(results)]]
            demand(results == first == awaited, "results must follow their calls at once")
            awaited = [block["id"] for block in blocks if block["type"] == "tool_use"]
            seen += awaited
            for block in blocks:
                demand(block["type"] != "text" or block["text"].strip(), "a blank text block")
                demand(block["type"] != "tool_use" or isinstance(block["input"], dict), "bad input")
                if block["type"] == "thinking":
                    demand(block["signature"] == _signed(body, messages[:at]), "a bad signature")
        demand(len(set(seen)) == len(seen), "a repeated id")
        demand(all(re.fullmatch(r"[\w-]+", each) for each in seen), "a bad id")

    def stamp(self, body, frames):
        return frames.replace(SIGNATURE, _signed(body, body["messages"]))


class Responses(OpenAI):
    api = "openai-responses"
    reasons = True

    def check(self, body):
        items = body["input"]
        calls = [item["call_id"] for item in items if item["type"] == "function_call"]
        results = [item["call_id"] for item in items if item["type"] == "function_call_output"]
        demand(calls == results, "calls and results do not match")
        for item, following in pairwise([*items, {"role": "user"}]):
            if item["type"] == "reasoning":
                demand(item["encrypted_content"] == SIGNATURE, "reasoning that is not stored")
                demand(following.get("role") != "user", "reasoning with no item after it")
            if item.get("role") == "assistant" and text_of(item) == "Responses says so.":
                demand(item.get("phase"), "a phase was dropped")

    def stamp(self, body, frames):
        return frames.replace('"role": "assistant"', '"role": "assistant", "phase": "final_answer"')


def _roles(messages):
    return [message["role"] for message in messages]


def _last_question(messages):
    return max(at for at, message in enumerate(messages) if message["role"] == "user")


def _is_object(arguments):
    try:
        return isinstance(json.loads(arguments), dict)
    except ValueError:
        return False


def _signed(body, before):
    """A thinking block is bound to all that precedes it."""
    prefix = json.dumps([body.get("system"), body.get("tools"), before], sort_keys=True)
    return hashlib.sha256(prefix.encode()).hexdigest()


VENDORS = {
    kind.__name__: kind()
    for kind in (OpenAI, Mistral, OpenRouter, Groq, DeepSeek, Gemini, Gemma, Anthropic, Responses)
}
