"""How work gets in: questions, notices, stops, schedules, retries and the spool."""
