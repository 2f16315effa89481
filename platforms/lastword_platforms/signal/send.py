"""Sends through a signal-cli-rest-api server, and tells its errors apart."""

import base64
import logging
import re
from collections.abc import Sequence

from lastword_shared.codec import Json
from lastword_shared.model.address import Address, Person
from lastword_shared.model.messages import File
from lastword_shared.model.receipts import CallKind
from lastword_shared.platform.adapter import (
    Adapter,
    BadContent,
    BadCredentials,
    Budget,
    Capabilities,
    Done,
    Failed,
    Origin,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)
from lastword_shared.platform.file_types import safe_mime, safe_name
from lastword_shared.platform.http import Response, by_status
from lastword_shared.platform.inbound import FetchFailed
from lastword_shared.platform.mentions import RefusedMentions, name_of
from lastword_shared.text.body import Body, Layout, plain_text, utf8_length, utf16_length
from . import GROUP_PREFIX, MENTION_MARK, SignalSettings, is_person
from .client import SLOW_SECONDS, SignalServer

log = logging.getLogger(__name__)

THROTTLED_SECONDS = 60

_CAPABILITIES = Capabilities(
    (Layout("spans", 2000, utf8_length),),
    files=True,
    mentions=True,
    typing_seconds=10,
    call_seconds=SLOW_SECONDS,
)
_NOT_REGISTERED = BadCredentials("the account's number is not registered with its server")
_NO_CHAT = Permanent("there is no such user or group on Signal, or the bot is not a member")
# Nearly every failure is a 400, told from another only by its words. They are not passed on,
# since they may quote the message.
_VERDICTS: dict[str, Outcome] = {
    # These two go first, since they quote the group's name, which may hold any words.
    r"not allowed to send message": Permanent("only the group's admins may write there"),
    r"not a member": _NO_CHAT,
    r"rate.?limit|proof.?required": Throttled(THROTTLED_SECONDS, whole_account=True),
    r"unregistered|invalid (phone number|identifier|group)|group not found": _NO_CHAT,
    r"the user \S+ is not registered": _NO_CHAT,
    r"is not registered|account does not exist|authorization failed": _NOT_REGISTERED,
    r"untrusted|identity": Failed("the safety number has changed; trust it on the server"),
    r"attachment.*(invalid|size|too large)|invalid attachment": BadContent("the file was refused"),
}


class SignalAdapter(Adapter):
    def __init__(self, account: SignalSettings) -> None:
        self._account = account
        self._server = SignalServer(account)
        self._refused_mentions = RefusedMentions()

    def capabilities(self, chat: Address) -> Capabilities:
        return _CAPABILITIES

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        # Signal publishes no limits, and lifts one only for a captcha, so these are modest.
        if call == "typing":
            return (Budget("typing", 1, 3),)
        return Budget(f"chat:{chat.chat}", 1, 3), Budget("calls", 2, 10)

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        # Only a group has mentions.
        allowed = self._refused_mentions.allow(chat, body.mentions) if _is_group(chat) else ()
        alerted = [person for person in allowed if is_person(person.id)]
        return await self._send(chat, _content(body, alerted), alerted)

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        data = base64.b64encode(file.data).decode()
        attachment = f"data:{safe_mime(file)};filename={safe_name(file)};base64,{data}"
        return await self._send(chat, {"message": "", "base64_attachments": [attachment]})

    async def typing(self, chat: Address) -> Outcome:
        if not self._account.may_write_to(chat.chat):
            return _not_listed(chat)
        try:
            if not await self._server.is_json_rpc():
                return Unsupported("in this mode of the server, typing would hold up the answer")
        except FetchFailed as error:
            return Failed(str(error))
        path = f"/v1/typing-indicator/{self._account.number}"
        response = await self._server.http.request("PUT", path, json={"recipient": chat.chat})
        if not isinstance(response, Response):
            return response
        return Done() if response.status < 300 else _failure(response)

    async def check(self) -> Outcome:
        response = await self._server.http.request("GET", "/v1/accounts", silence=SLOW_SECONDS)
        if not isinstance(response, Response):
            return response
        if not isinstance(numbers := response.json(), list):
            return _failure(response)
        return Done() if self._account.number in numbers else _NOT_REGISTERED

    async def close(self) -> None:
        await self._server.http.close()

    async def _send(self, chat: Address, content: Json, alerted: Sequence[Person] = ()) -> Outcome:
        if not self._account.may_write_to(chat.chat):
            return _not_listed(chat)
        fields = {"number": self._account.number, "recipients": [chat.chat], **content}
        response = await self._server.http.request(
            "POST", "/v2/send", json=fields, silence=SLOW_SECONDS
        )
        if not isinstance(response, Response):
            return response
        if response.status < 300:
            return _sent(chat, response.json())
        error = str(response.fields().get("error"))
        if unknown := [each for each in alerted if f"The user {each.id} is not" in error]:
            self._refused_mentions.note(chat, unknown)
            return Failed("someone who is mentioned is not on Signal")
        return _failure(response)


def _is_group(chat: Address) -> bool:
    return chat.chat.startswith(GROUP_PREFIX)


def _content(body: Body, alerted: Sequence[Person]) -> Json:
    line, mentions = "", []
    for person in body.mentions:
        line += ", " if line else ""
        if person in alerted:
            mentions.append({"start": utf16_length(line), "length": 1, "author": person.id})
        line += MENTION_MARK if person in alerted else name_of(person)
    # The server's styled mode would swallow the marks in `2*3*4` or `a || b`.
    fields = {"message": "\n".join(filter(None, [line, plain_text(body)])), "text_mode": "normal"}
    return {**fields, "mentions": mentions} if mentions else fields


def _not_listed(chat: Address) -> Permanent:
    return Permanent(f"add {chat.chat} to the recipients of account {chat.account}")


def _sent(chat: Address, reply: object) -> Outcome:
    # Older servers answer with one result, and newer ones with a list.
    match reply[0] if isinstance(reply, list) and reply else reply:
        case {"errors": {"recipients": [*missed]}} if missed:
            if not _is_group(chat):
                return _verdict(str([entry.get("reason") for entry in missed]))
            # A repeat would go to every member, and one who has left Signal would never get it.
            log.warning("%d of the group's members did not get a message", len(missed))
            return Done()
        case {"timestamp": str() | int() as timestamp}:
            return Done(str(timestamp))
    return Unknown("the response has no timestamp; check the account's api_url")


def _failure(response: Response) -> Outcome:
    if response.status == 400 and (error := response.fields().get("error")):
        return _verdict(str(error))
    return by_status(response, check="api_url", wait=THROTTLED_SECONDS)


def _verdict(error: str) -> Outcome:
    for pattern, outcome in _VERDICTS.items():
        if re.search(pattern, error[:2000], re.IGNORECASE):
            return outcome
    # A timeout towards Signal looks the same as any other error, and the message may be out.
    return Unknown("the server could not confirm the send; its log says why")
