"""The agent's tools: Python functions, and the tools of MCP servers."""

from lastword_producer.running_call import current_call_id
from lastword_producer.tools.base import ToolResult
from lastword_producer.tools.toolbox import Toolbox

__all__ = ["ToolResult", "Toolbox", "current_call_id"]
