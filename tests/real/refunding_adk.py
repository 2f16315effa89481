"""ADK agents for the tests, each under its own path. They run in ADK's environment."""

from ag_ui_adk import ADKAgent, add_adk_fastapi_endpoint
from effects import find_order, refund, wire
from fastapi import FastAPI
from google.adk.agents import LlmAgent
from google.adk.models.lite_llm import LiteLlm
from google.adk.tools import FunctionTool

app = FastAPI()
for path, options in {"default": {}, "outcome": {"emit_interrupt_outcome": True}}.items():
    guarded = [FunctionTool(tool, require_confirmation=True) for tool in (refund, wire)]
    agent = LlmAgent(name="shop", model=LiteLlm("openai/m"), tools=[find_order, *guarded])
    add_adk_fastapi_endpoint(app, ADKAgent(agent, app_name=path, **options), f"/{path}")
