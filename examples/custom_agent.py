"""An agent of your own, which needs no model: it counts the words of a text.

    python examples/custom_agent.py telegram:1001 "to be or not to be"

It finds Redis as the commands do, so run it beside `lastword up`.
"""

import asyncio
import sys
from collections import Counter

import lastword


async def answer(chat: str, text: str) -> None:
    async with lastword.connect() as client:
        async with client.turn(chat) as turn:
            await turn.text("Let me count.")
            await turn.tool("count_words")
            counts = Counter(text.lower().split()).most_common()
            await turn.tool("count_words", "done")
            for word, count in counts[:3]:
                if turn.stopped:
                    break
                await turn.text(f"- **{word}**: {count}\n")
            table = "".join(f"{word}\t{count}\n" for word, count in counts)
            await turn.file(lastword.File("words.tsv", f"word\tcount\n{table}".encode()))
        final = await turn.delivered(timeout=60)
        print(f"turn {turn.id} was delivered ({final.status})")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    asyncio.run(answer(sys.argv[1], sys.argv[2]))
