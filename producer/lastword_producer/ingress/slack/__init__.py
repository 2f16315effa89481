"""Questions from Slack."""

from lastword_producer.ingress.slack.source import SlackSource

SOURCE = SlackSource
