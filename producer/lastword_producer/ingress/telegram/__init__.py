"""Questions from Telegram."""

from lastword_producer.ingress.telegram.source import TelegramSource

SOURCE = TelegramSource
