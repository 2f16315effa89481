"""Questions and answers whose words are marks, so that any text shows what it holds of which."""

import itertools
import re
from dataclasses import dataclass, field

from lastword_shared.model.messages import File

_QUESTION = re.compile(r"\bquiz(\d+)z\b")
_DECORATIONS = {3: "**{}**", 7: "`{}`", 29: "{}\n\n-", 35: "{}\n-", 41: "{}\n\n"}


@dataclass
class Question:
    number: int
    words: int
    """The length of its answer."""
    tool: str = ""
    """What the agent calls before it answers."""
    file: File | None = None
    steers: "Question | None" = None
    is_approved: bool | None = None
    """What the person decided about the tool, if they were asked."""
    copies: int = 1
    """How often the chat is owed the whole answer."""
    is_stopped: bool = False
    is_a_programs: bool = True
    """Otherwise the chat's person asked it."""
    shown: list[int] = field(default_factory=list)
    """The places of the answer's words, in the order in which the chat last showed them."""

    @property
    def mark(self):
        return f"quiz{self.number}z"

    @property
    def file_mark(self):
        return f"file{self.number}z"

    def word(self, place):
        return f"word{self.number}w{place}z"

    @property
    def last_word(self):
        return self.word(self.words - 1)

    @property
    def deltas(self):
        """The answer as Markdown, eight words at a time."""
        words = [_DECORATIONS.get(n % 50, "{}").format(self.word(n)) for n in range(self.words)]
        return [" ".join(words[n : n + 8]) + " " for n in range(0, self.words, 8)]

    @property
    def answer(self):
        return "".join(self.deltas)

    def find_in(self, text):
        self.shown = [int(place) for place in re.findall(rf"word{self.number}w(\d+)z", text)]

    @property
    def whole_copies(self):
        """How often all the words are shown in order, whatever is repeated among them."""
        found = 0
        for place in self.shown:
            found += place == found % self.words
        return found // self.words

    @property
    def repeats(self):
        """How often the chat goes back to an earlier word, beyond the copies that it is owed."""
        steps_back = sum(later <= earlier for earlier, later in itertools.pairwise(self.shown))
        return max(0, steps_back + 1 - self.copies)


class Questions(list):
    """Every question of a run, at its number."""

    def new(self, words, **more):
        self.append(question := Question(len(self), words, **more))
        return question

    def last_in(self, text):
        numbers = _QUESTION.findall(text)
        return self[int(numbers[-1])] if numbers else None
