"""The routes for accounts, access and usage."""

from typing import Any

import orjson
from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError

from lastword_producer.http.api.body import RequestBody, problem
from lastword_producer.operations import accounts, people
from lastword_producer.operations.people import USUAL_ROWS, Grouping, report_usage
from lastword_shared.errors import InvalidInput
from lastword_shared.runtime import names
from lastword_shared.runtime.registry import SETTINGS_BYTES, Registry
from lastword_shared.store.people import erasure


class _UsageQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: Grouping = "person"
    days: int | None = None
    account: str | None = None
    limit: int = USUAL_ROWS


class Administration:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def routes(self) -> list[web.RouteDef]:
        account = "/accounts/{name}"
        rule = f"{account}/access/{{id:.+}}"  # An id may hold a slash.
        return [
            web.get("/accounts", self._list_accounts, allow_head=False),
            web.put(account, self._put_account),
            web.delete(account, self._remove_account),
            web.post(f"{account}/erase", self._erase_account),
            web.post(f"{account}/keep", self._keep_account),
            web.post("/reseal", self._reseal),
            web.get(f"{account}/access", self._list_rules, allow_head=False),
            web.put(rule, self._set_rule),
            web.delete(rule, self._clear_rule),
            web.delete(f"{account}/people/{{id:.+}}", self._forget_person),
            web.get("/refused", self._list_refused, allow_head=False),
            web.get("/usage", self._report_usage, allow_head=False),
        ]

    async def _list_accounts(self, request: web.Request) -> web.Response:
        return web.json_response(await accounts.list_accounts(self._registry))

    async def _put_account(self, request: web.Request) -> web.Response:
        name, given = request.match_info["name"], await self._json(request)
        return web.json_response(await accounts.put_account(self._registry, name, given))

    async def _remove_account(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return web.json_response(await accounts.remove_account(self._registry, name))

    async def _erase_account(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return web.json_response(await names.erase_account(self._registry.store, name))

    async def _keep_account(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return web.json_response(await names.keep_account(self._registry.store, name))

    async def _reseal(self, request: web.Request) -> web.Response:
        return web.json_response(await accounts.reseal_accounts(self._registry))

    async def _list_rules(self, request: web.Request) -> web.Response:
        return web.json_response(
            await people.list_rules(self._registry, request.match_info["name"])
        )

    async def _set_rule(self, request: web.Request) -> web.Response:
        body = await self._json(request)
        if body not in ({"rule": "allow"}, {"rule": "deny"}):
            raise InvalidInput('the body must be {"rule": "allow"} or {"rule": "deny"}')
        return web.json_response(
            await people.set_rule(self._registry, *_ids(request), body["rule"])
        )

    async def _clear_rule(self, request: web.Request) -> web.Response:
        return web.json_response(await people.set_rule(self._registry, *_ids(request), None))

    async def _forget_person(self, request: web.Request) -> web.Response:
        return web.json_response(await erasure.forget_person(self._registry, *_ids(request)))

    async def _list_refused(self, request: web.Request) -> web.Response:
        account = request.query.get("account")
        return web.json_response(await people.list_refused(self._registry, account))

    async def _report_usage(self, request: web.Request) -> web.Response:
        try:
            query = _UsageQuery.model_validate({k: v for k, v in request.query.items() if v})
        except ValidationError as error:
            raise InvalidInput(problem(error)) from None
        registry = self._registry
        return web.json_response(
            await report_usage(registry.store, registry.settings, **dict(query))
        )

    async def _json(self, request: web.Request) -> Any:
        body = RequestBody(request, SETTINGS_BYTES, self._registry.settings.agent.stall_seconds)
        try:
            return orjson.loads("".join([text async for text in body]))
        except orjson.JSONDecodeError:
            raise InvalidInput("the body is not valid JSON") from None


def _ids(request: web.Request) -> tuple[str, str]:
    return request.match_info["name"], request.match_info["id"]
