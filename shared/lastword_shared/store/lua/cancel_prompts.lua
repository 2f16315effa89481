-- Cancels a person's own open prompts in a chat, and returns how many that was.
-- include lib_decide
return cancel_prompts(args.chat, args.person)
