-- Deletes a token.
-- Input: entry.
-- Output: nothing.
-- Includes: tokens.

revoke(args.entry)
