"""Delivery to Discord."""

from lastword_workers.platforms.discord.adapter import DiscordAdapter

ADAPTER = DiscordAdapter
