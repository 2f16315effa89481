import json
import sys

import pytest

from lastword_producer.backends.builtin.tools.toolbox import Toolbox
from lastword_shared.model.messages import ToolCall
from lastword_shared.settings.schema import AgentSettings, Limits


class Opened:
    def __init__(self, toolbox):
        self.toolbox = toolbox

    async def specs(self):
        return {spec.name: spec for spec in await self.toolbox.specs()}

    async def call(self, tool, /, **arguments):
        return await self.toolbox.run(ToolCall("call-1", tool, json.dumps(arguments)))


@pytest.fixture
async def open_tools(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    toolboxes = []

    async def open_tools(limits=None, **agent):
        toolboxes.append(await Toolbox.open(AgentSettings(**agent), Limits(**limits or {})))
        return Opened(toolboxes[-1])

    yield open_tools
    for toolbox in toolboxes:
        await toolbox.close()
