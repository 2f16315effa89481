"""Turns speech into text, through an OpenAI-compatible endpoint."""

import io
import wave

import aiohttp
import filetype

from lastword_producer.backends.builtin.providers.base import Failure, FailureKind, classify
from lastword_producer.backends.responder import Ending, PassingFault
from lastword_shared.decoding import valid_text
from lastword_shared.model.messages import File
from lastword_shared.notices import Notice
from lastword_shared.platform.http import Http, Response
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.settings.masking import Scrubber
from lastword_shared.settings.providers import TRANSCRIBER, TranscriptionSettings

NOT_CONFIGURED = (
    "I cannot listen to voice messages, because this bot has no transcription set up. "
    "Please type your question."
)
NO_WORDS = "I could not hear any words in that. Please record it again, or type your question."

_PATH = "/audio/transcriptions"
_AWAY = "The service that transcribes voice messages is overloaded or out of reach."
_MISCONFIGURED = (
    "The service that transcribes voice messages is not set up correctly. "
    "Please type your question, and tell whoever runs the bot."
)
_REFUSED = (
    "That recording could not be transcribed. It may be too long, or in a format that the "
    "service does not take. Please record a shorter one, or type your question."
)


class NotTranscribed(Exception):
    """The service failed. The message is for the operator, and holds no secret."""

    def __init__(self, failure: Failure, scrub: Scrubber) -> None:
        detail = " ".join(scrub(failure.detail).split())[:300]
        super().__init__(f"transcription: {''.join(filter(str.isprintable, detail))}")
        self.kind, self._retry_after = failure.kind, failure.retry_after

    @property
    def notice(self) -> str:
        if self.kind.passing:
            return f"{_AWAY} Please try again in a few minutes, or type your question."
        return _REFUSED if self.kind.blames_the_request else _MISCONFIGURED

    @property
    def outcome(self) -> Ending | PassingFault:
        notice, cause = Notice.verbatim(f"⚠️ {self.notice}"), Notice.verbatim(_AWAY)
        ending = Ending("failed", notice, str(self), remembered=False)
        return PassingFault(cause, ending, self._retry_after) if self.kind.passing else ending


async def transcribe(settings: TranscriptionSettings, sound: File) -> str:
    """Raises `NotTranscribed`, or `Unreadable` if there is no service to ask."""
    if not settings.base_url:
        raise Unreadable(NOT_CONFIGURED)
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    http = Http(settings.base_url.removesuffix(_PATH), headers)
    try:
        form = _form(settings, sound)
        response = await http.request("POST", _PATH, data=form, silence=settings.seconds)
    finally:
        await http.close()
    if not isinstance(response, Response):
        failure = Failure(FailureKind.UNAVAILABLE, response.reason)
    elif response.status != 200:
        failure = classify(response.json(), response.status, response.retry_after(0))
    elif isinstance(text := response.fields().get("text"), str):
        return " ".join(valid_text(text).split())
    elif "error" in response.fields():  # This is how whisper.cpp refuses a recording.
        failure = classify(response.json(), 400)
    else:
        failure = Failure(FailureKind.BROKEN, "the reply holds no transcript")
    raise NotTranscribed(failure, Scrubber([key]))


def silence() -> File:
    """A second of it, with which to try the service."""
    data = io.BytesIO()
    with wave.open(data, "wb") as recording:
        recording.setparams((1, 2, 16_000, 0, "NONE", ""))
        recording.writeframes(bytes(32_000))
    return File("silence.wav", data.getvalue(), "audio/wav")


def _form(settings: TranscriptionSettings, sound: File) -> aiohttp.FormData:
    form = aiohttp.FormData({"model": settings.model_in_use, "response_format": "json"})
    if settings.language:
        takes_a_list = settings.model_in_use.startswith(TRANSCRIBER)
        form.add_field("languages[]" if takes_a_list else "language", settings.language)
    # OpenAI tells the format by the file's name, which the platforms leave out or get wrong.
    name = f"voice.{filetype.guess_extension(sound.data) or 'mp3'}"
    form.add_field("file", io.BytesIO(sound.data), filename=name)
    return form
