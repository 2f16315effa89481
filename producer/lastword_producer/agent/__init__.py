"""The built-in agent: an arq worker that runs a tool-calling loop."""
