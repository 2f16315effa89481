-- Stores a prompt's first decision, reopens the turn that asked and, after that turn's last
-- decision, queues the one that resumes. Returns 1 if this call stored the decision.
-- include lib_decide
return decide(args.prompt, args.decision) and 1 or 0
