"""The sink that posts the journal's events to a hook. See docs/hooks.md."""

from .sink import HookSink

__all__ = ["HookSink"]
