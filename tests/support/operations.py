"""Runs an operation as a command or a route would."""

from lastword.settings import CATALOG
from lastword_producer.operations import OPERATIONS, Context


async def operate(store, name, /, **arguments):
    return await OPERATIONS[name].run(Context.of(store, CATALOG), **arguments)
