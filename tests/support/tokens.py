"""Calls the HTTP API with one token or another."""

from dataclasses import dataclass, replace

import aiohttp

from lastword_shared.model.tokens import SCOPES


@dataclass(frozen=True)
class Bearer:
    http: aiohttp.ClientSession
    url: str
    token: str

    def request(self, method, path, headers=(), **more):
        headers = {"Authorization": f"Bearer {self.token}", **dict(headers)}
        return self.http.request(method, f"{self.url}/v1{path}", headers=headers, **more)

    async def __call__(self, method, path, json=None, key=None, **more):
        """Returns the status and the JSON."""
        headers = {"Idempotency-Key": key} if key else {}
        async with self.request(method, path, headers, json=json, **more) as response:
            return response.status, await response.json()

    async def ok(self, *arguments, **more):
        status, answer = await self(*arguments, **more)
        assert status == 200, answer
        return answer

    async def refusal(self, *arguments, **more):
        """Returns the status and the code."""
        status, answer = await self(*arguments, **more)
        return status, answer.get("error", {}).get("code")

    async def make(self, name, scopes=SCOPES, accounts=None):
        """Makes a token with this one, and returns its bearer."""
        body = {"name": name, "scopes": scopes, "accounts": accounts}
        return replace(self, token=(await self.ok("POST", "/tokens", body))["token"])
