-- Notes that a message which made no turn has been handled, so that a repeat of it does nothing.
-- Input: chat, turn.
-- Output: none.
-- Includes: chat_memory.

first_sight(args.chat, args.turn)
expire_if_settled(args.chat)
