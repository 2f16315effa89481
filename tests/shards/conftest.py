from tests.operate.conftest import cli, dead_turn

__all__ = ["cli", "dead_turn"]
