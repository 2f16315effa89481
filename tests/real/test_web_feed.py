"""The page's decoder in Chromium, against the events that the server writes."""

from tests.real.browser import chromium, watched_page
from tests.support.feeds import connections
from tests.web.conftest import model, serving  # noqa: F401

DECODE = """async (connections) => {
  const { createDecoder } = await import("./feed.js");
  const shown = new Map();
  const seen = [];
  let copies = 0;
  for (const connection of connections) {
    const decode = createDecoder();
    const decoded = new Map();
    for (const { event } of connection) {
      const before = [...decoded.values()];
      const look = JSON.stringify(before);
      const { kept, entries } = decode(event);
      if (JSON.stringify(before) !== look) throw new Error("an earlier entry was changed");
      for (const id of kept ? [...shown.keys()] : []) {
        if (!kept.includes(id)) shown.delete(id), decoded.delete(id);
      }
      for (const entry of entries) {
        copies += (decoded.get(entry.id)?.blocks ?? []).filter((old, index) => {
          const block = entry.blocks[index];
          return block !== old && JSON.stringify(block) === JSON.stringify(old);
        }).length;
        shown.set(entry.id, entry);
        decoded.set(entry.id, entry);
      }
      seen.push([...shown.values()].sort((a, b) => a.place - b.place));
    }
  }
  return { seen, copies };
}"""


async def test_the_decoder_gives_what_is_stored_and_keeps_unchanged_blocks(serving, store):  # noqa: F811
    async with serving("ingress") as port, chromium() as browser, watched_page(browser) as page:
        await page.goto(f"http://127.0.0.1:{port}/chat/web/")
        for seed in range(100, 110):
            made = await connections(store, seed, steps=100)
            stored = [step["stored"] for connection in made for step in connection]
            assert await page.evaluate(DECODE, made) == {"seen": stored, "copies": 0}, seed
