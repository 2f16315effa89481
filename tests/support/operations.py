"""Runs operations as a command or a route would."""

from lastword.settings import CATALOG
from lastword_producer.operations import OPERATIONS, Context
from lastword_producer.writing.programs import Programs
from lastword_shared.runtime.registry import Registry


async def operate(on, operation, /, **arguments):
    """`on` is a store, or a registry that has one."""
    registry = on if isinstance(on, Registry) else Registry(on, on.settings, CATALOG)
    context = Context(registry.store, registry, Programs(registry.store, registry.settings))
    return await OPERATIONS[operation].run(context, **arguments)


async def put_account(on, name, settings):
    return await operate(on, "put_account", name=name, body=settings)


async def set_rule(on, account, subject, rule):
    if rule is None:
        return await operate(on, "clear_rule", account=account, subject=subject)
    return await operate(on, "set_rule", account=account, subject=subject, body={"rule": rule})


async def forget_person(on, account, person):
    return await operate(on, "forget_person", account=account, person=person)
