"""`lastword acp`: serves a coding agent that speaks ACP as an outside agent that speaks AG-UI."""
