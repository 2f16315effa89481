-- Makes the journal take entries for these sinks, and keep them for up to `bound` ms.
-- Input: sinks, bound.
-- Output: none.
-- Includes: sinks.

for _, sink in ipairs(args.sinks) do register(sink, args.bound) end
