"""Turns speech into text, through an OpenAI-compatible endpoint."""

import io
import wave

import aiohttp
import filetype

from lastword_producer.backends.failures import Failure, FailureKind, classify
from lastword_producer.backends.responder import Ending, PassingFault, outcome_of_failure
from lastword_shared.decoding import valid_text
from lastword_shared.model.messages import File
from lastword_shared.notices import Notice
from lastword_shared.platform.http import Http, Response
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.settings.masking import Scrubber
from lastword_shared.settings.providers import TRANSCRIBER, TranscriptionSettings

_PATH = "/audio/transcriptions"
_SUFFIXES = {"audio/mp4": "m4a", "audio/amr-wb": "amr", "audio/x-caf": "caf"}
_AWAY = Notice("files.transcriber_away"), Notice("files.try_later_or_type")
_MISCONFIGURED = Notice("files.transcriber_misconfigured"), Notice("files.type_and_tell")
_REFUSED = Notice("files.recording_refused"), Notice("files.record_less_or_type")
"""Each is a cause and its remedy."""


class NotTranscribed(Exception):
    """The service failed. The message is for the operator, and holds no secret."""

    def __init__(self, failure: Failure, scrub: Scrubber) -> None:
        detail = " ".join(scrub(failure.detail).split())[:300]
        super().__init__(f"transcription: {''.join(filter(str.isprintable, detail))}")
        self.kind, self._retry_after = failure.kind, failure.retry_after
        lasting = _REFUSED if self.kind.blames_the_request else _MISCONFIGURED
        self.cause, self._remedy = _AWAY if self.kind.passing else lasting

    @property
    def outcome(self) -> Ending | PassingFault:
        words = self.cause, self._remedy
        return outcome_of_failure(
            self.kind, words, str(self), self._retry_after, may_be_remembered=False
        )


async def transcribe(settings: TranscriptionSettings, sound: File) -> str:
    """Raises `NotTranscribed`, or `Unreadable` if there is no service to ask."""
    if not settings.base_url:
        raise Unreadable(Notice("files.no_transcription"))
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
    suffix = _SUFFIXES.get(sound.mime) or filetype.guess_extension(sound.data) or "mp3"
    form.add_field("file", io.BytesIO(sound.data), filename=f"voice.{suffix}")
    return form
