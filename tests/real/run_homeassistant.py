"""Runs Home Assistant with its APIs and notifications alone: python THIS FOLDER PORT.

The `hass` command would also load discovery, analytics and the cloud. This writes a long-lived
access token to FOLDER/token.
"""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.components import http
from homeassistant.setup import async_setup_component

INTEGRATIONS = (
    "homeassistant",
    "http",
    "api",
    "websocket_api",
    "auth",
    "persistent_notification",
    "notify",
)


async def run(folder, port):
    hass = core.HomeAssistant(str(folder))
    loader.async_setup(hass)
    hass.config.skip_pip = True
    config = {"http": {"server_host": "127.0.0.1", "server_port": port}}
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    assert await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    # Home Assistant would otherwise ask the system for its route to a public address.
    http.async_get_source_ip = loopback
    for name in INTEGRATIONS:
        assert await async_setup_component(hass, name, config), name
    await asyncio.to_thread((folder / "token").write_text, await access_token(hass))
    await hass.async_run()


async def loopback(hass):
    return "127.0.0.1"


async def access_token(hass):
    owner = await hass.auth.async_create_user("Owner")
    refresh_token = await hass.auth.async_create_refresh_token(
        owner,
        client_name="lastword",
        token_type=auth.models.TOKEN_TYPE_LONG_LIVED_ACCESS_TOKEN,
        access_token_expiration=timedelta(days=1),
    )
    return hass.auth.async_create_access_token(refresh_token)


if __name__ == "__main__":
    asyncio.run(run(Path(sys.argv[1]), int(sys.argv[2])))
