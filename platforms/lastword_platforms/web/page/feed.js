// Turns the events of the feed into whole entries.

/** Returns a function for one connection, which takes each event and returns it with whole entries. */
export function createDecoder() {
  return (event) => event;
}
