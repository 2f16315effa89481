"""Roles as separate processes, of this version of lastword or of another."""

import asyncio
import json
import os
import sys
from collections import defaultdict
from pathlib import Path

import aiohttp

from lastword.platform.testing.waiting import until
from tests.support.redis import free_port

ROLES = ("ingress", "agent", "delivery", "watchdog")
THIS_VERSION = Path(sys.executable).with_name("lastword")


class Fleet:
    """Keywords are sections of the settings. Each process logs to a file in `folder`."""

    def __init__(self, folder, program=THIS_VERSION, **settings):
        self._folder, self._program, self._processes = folder, program, {}
        self.ports = defaultdict(free_port)
        """A role keeps its port when it starts again, so that a webhook still reaches it."""
        inherited = ("LASTWORD_", "OPENAI_", "ANTHROPIC_", "PYTHONPATH")
        self._env = {name: v for name, v in os.environ.items() if not name.startswith(inherited)}
        for name, value in settings.items():
            as_text = value if isinstance(value, str) else json.dumps(value)
            self._env[f"LASTWORD_{name.upper()}"] = as_text
        folder.mkdir(exist_ok=True)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        await self.kill(*self._processes)

    async def start(self, *roles, within=180):
        """Returns once they are ready."""
        await asyncio.gather(*(self._start_role(role, within) for role in roles))

    async def run(self, command, *arguments, port=0):
        """Starts any command, with a pipe for its standard input."""
        with (self._folder / f"{command}.log").open("ab") as log:
            self._processes[command] = await asyncio.create_subprocess_exec(
                self._program,
                command,
                *arguments,
                env=self._env | {"LASTWORD_HTTP__PORT": str(port)},
                cwd=self._folder,
                stdin=asyncio.subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        return self._processes[command]

    async def kill(self, *commands):
        """With SIGKILL, so that they leave everything as it is."""
        processes = [self._processes.pop(command) for command in commands]
        for process in processes:
            if process.returncode is None:
                process.kill()
        await asyncio.gather(*(process.wait() for process in processes))

    def process(self, command):
        return self._processes[command]

    def log(self, command):
        return (self._folder / f"{command}.log").read_text()

    async def _start_role(self, role, within):
        port = self.ports[role]
        process = await self.run(role, port=port)

        async def is_ready():
            await asyncio.sleep(0.2)
            assert process.returncode is None, self.log(role)
            try:
                async with aiohttp.request("GET", f"http://127.0.0.1:{port}/readyz") as response:
                    return response.ok
            except (aiohttp.ClientError, TimeoutError):
                return False

        await until(is_ready, within)
