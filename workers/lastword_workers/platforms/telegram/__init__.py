"""Delivery to Telegram."""

from lastword_workers.platforms.telegram.adapter import TelegramAdapter

ADAPTER = TelegramAdapter
