"""Delivery to Slack."""

from lastword_workers.platforms.slack.adapter import SlackAdapter

ADAPTER = SlackAdapter
