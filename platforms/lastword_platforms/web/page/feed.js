// Turns the events of the feed, which carry only what is new, into whole entries. See patches.py.

/** Returns a new value, which shares all that has not changed with the old one. */
function patched(old, patch) {
  if (typeof patch === "string") return old + patch;
  if (Array.isArray(patch)) {
    if (patch.length === 1) return patch[0];
    const [start, count, inserted, appended] = patch;
    return old.slice(0, start) + inserted + old.slice(start + count) + appended;
  }
  const made = Array.isArray(old) ? [...old] : { ...old };
  for (const [key, inner] of Object.entries(patch)) {
    if (Array.isArray(inner) && !inner.length) delete made[key];
    else made[key] = patched(old[key], inner);
  }
  return made;
}

/** An entry that came whole, with the old objects for those of its blocks that are the same. */
function sharingBlocks(old, entry) {
  if (!old?.blocks || !entry.blocks) return entry;
  const isSame = (block, index) => JSON.stringify(block) === JSON.stringify(old.blocks[index]);
  return { ...entry, blocks: entry.blocks.map((block, index) => (isSame(block, index) ? old.blocks[index] : block)) };
}

/**
 * Returns a function for one connection, which takes each event and returns it with whole entries.
 * Later patches apply to those entries, so the caller must not change them.
 */
export function createDecoder() {
  let known = new Map();
  let isAnswering = false;
  return (event) => {
    if (event.type === "greeting") return event;
    const { kept = null, entries: whole = [], patches = {}, has_more = false, is_answering = isAnswering } = event;
    if (kept) known = new Map(kept.map((id) => [id, known.get(id)]));
    const entries = [
      ...whole.map((entry) => sharingBlocks(known.get(entry.id), entry)),
      ...Object.entries(patches).map(([id, patch]) => patched(known.get(id), patch)),
    ];
    for (const entry of entries) known.set(entry.id, entry);
    isAnswering = is_answering;
    return { type: "changes", kept, entries, has_more, is_answering };
  };
}
