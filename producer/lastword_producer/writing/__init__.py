"""How events get written: by an agent's attempt, or by a program."""
