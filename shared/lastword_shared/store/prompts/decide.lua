-- Stores a prompt's first decision, reopens the turn that asked and, after that turn's last
-- decision, queues the one that resumes.
-- Input: prompt, decision.
-- Output: 1 if this call stored the decision.
-- Includes: decisions.

return decide(args.prompt, args.decision) and 1 or 0
