"""Slack, through its Web API and its events."""
