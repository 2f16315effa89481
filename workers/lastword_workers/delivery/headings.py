"""The lines above a turn's text: which of the staff wrote it, and whom it mentions."""

from dataclasses import replace

from lastword_shared.model.events import Segment
from lastword_shared.text.fences import literal
from .fold import Transcript


def signed(transcript: Transcript, author: str) -> Transcript:
    """Puts the name of staff above each of their messages, and above files that come with none."""
    if not author:
        return transcript
    name = f"**{literal(author)}:**"

    def sign(segment: Segment) -> Segment:
        has_text = segment.text.strip()
        return replace(segment, text=f"{name}\n\n{segment.text}") if has_text else segment

    if final := transcript.final:
        final = replace(final, segments=tuple(map(sign, final.segments)))
        return with_text_for_files(replace(transcript, final=final), name)
    closed = tuple(map(sign, transcript.closed))
    return replace(transcript, closed=closed, open=sign(transcript.open))


def headed(transcript: Transcript, line: str) -> Transcript:
    """Puts a line above the first text, or above files that come with none."""
    final = transcript.final
    segments = [*final.segments] if final else [*transcript.closed, transcript.open]
    first = next((n for n, segment in enumerate(segments) if segment.text.strip()), None)
    if first is None:
        return with_text_for_files(transcript, line)
    segments[first] = replace(segments[first], text=f"{line}\n\n{segments[first].text}")
    if final:
        return replace(transcript, final=replace(final, segments=tuple(segments)))
    return replace(transcript, closed=tuple(segments[:-1]), open=segments[-1])


def with_text_for_files(transcript: Transcript, text: str) -> Transcript:
    """Gives files that come with no text this one."""
    final = transcript.final
    if not (final and final.media and not final.text):
        return transcript
    return replace(transcript, final=replace(final, segments=(*final.segments, Segment(text))))
