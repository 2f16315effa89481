"""Questions from Discord."""

from lastword_producer.ingress.discord.source import DiscordSource

SOURCE = DiscordSource
