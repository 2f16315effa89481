"""The archive's schema, as Alembic's revisions. They are numbered from 1, and only go up."""

from pathlib import Path

from sqlalchemy import Connection

REVISION = 1
"""The latest one in `versions`, which is what tables.py describes."""
VERSION_TABLE = "lastword_version"


def upgrade(connection: Connection) -> None:
    """Brings the schema up to date, within the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
