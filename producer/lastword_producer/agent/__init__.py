"""The agent role: an arq worker that has each question answered by a built-in or outside agent."""
