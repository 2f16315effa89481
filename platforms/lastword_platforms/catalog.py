"""Every platform, in the only list of them. It imports no SDK."""

from lastword_platforms.discord.settings import DiscordSettings
from lastword_platforms.email.settings import EmailSettings
from lastword_platforms.github.settings import GitHubSettings
from lastword_platforms.homeassistant.settings import HomeAssistantSettings
from lastword_platforms.matrix.settings import MatrixSettings
from lastword_platforms.signal.settings import SignalSettings
from lastword_platforms.slack.settings import SlackSettings
from lastword_platforms.telegram.settings import TelegramSettings
from lastword_platforms.web.settings import WebSettings
from lastword_platforms.webhook.settings import WebhookSettings
from lastword_shared.seam.platform import Catalog, Platform

CATALOG = Catalog(
    Platform(
        TelegramSettings,
        adapter="lastword_platforms.telegram.send:TelegramAdapter",
        source="lastword_platforms.telegram.receive:TelegramSource",
        loggers=("aiogram",),
    ),
    Platform(
        SlackSettings,
        adapter="lastword_platforms.slack.send:SlackAdapter",
        source="lastword_platforms.slack.receive:SlackSource",
        identify="lastword_platforms.slack.client:identify",
        extra="slack",
        loggers=("slack_sdk",),
    ),
    Platform(
        DiscordSettings,
        adapter="lastword_platforms.discord.send:DiscordAdapter",
        source="lastword_platforms.discord.receive:DiscordSource",
        extra="discord",
        loggers=("discord",),
    ),
    Platform(
        SignalSettings,
        adapter="lastword_platforms.signal.send:SignalAdapter",
        source="lastword_platforms.signal.receive:SignalSource",
    ),
    Platform(
        MatrixSettings,
        adapter="lastword_platforms.matrix.send:MatrixAdapter",
        source="lastword_platforms.matrix.receive:MatrixSource",
        identify="lastword_platforms.matrix.client:identify",
    ),
    Platform(
        WebSettings,
        adapter="lastword_platforms.web.send:WebAdapter",
        source="lastword_platforms.web.receive:WebSource",
    ),
    Platform(
        EmailSettings,
        adapter="lastword_platforms.email.send:EmailAdapter",
        loggers=("aiosmtplib",),
    ),
    Platform(
        HomeAssistantSettings,
        adapter="lastword_platforms.homeassistant.send:HomeAssistantAdapter",
    ),
    Platform(GitHubSettings, adapter="lastword_platforms.github.send:GitHubAdapter"),
    Platform(WebhookSettings, adapter="lastword_platforms.webhook.send:WebhookAdapter"),
)
