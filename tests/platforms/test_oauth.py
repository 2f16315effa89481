import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from lastword_shared.platform.adapter import BadCredentials, Failed, Throttled
from lastword_shared.platform.oauth import AccessTokens


@pytest.fixture
async def endpoint():
    async def answer(request):
        server.forms.append(dict(await request.post()))
        granted = {"access_token": f"token-{len(server.forms)}", "expires_in": 3600}
        return server.refusals.pop() if server.refusals else web.json_response(granted)

    async with RawTestServer(answer) as server:
        server.forms, server.refusals = [], []
        yield server


@pytest.fixture
async def tokens(endpoint):
    url = f"http://127.0.0.1:{endpoint.port}/token"
    tokens = AccessTokens(url, {"client_secret": "s3cret &="}, guard=None, check="secret")
    yield tokens
    await tokens.close()


async def test_callers_share_one_request(tokens, endpoint):
    assert await asyncio.gather(tokens.get(), tokens.get()) == ["token-1", "token-1"]
    assert endpoint.forms == [{"client_secret": "s3cret &="}]


async def test_a_token_lasts_until_it_nearly_expires_or_is_discarded(clock, tokens):
    assert await tokens.get() == "token-1"
    clock.advance(3200)
    assert await tokens.get() == "token-1"
    clock.advance(200)
    assert await tokens.get() == "token-2"
    tokens.discard()
    assert await tokens.get() == "token-3"


async def test_a_refusal_is_named_by_its_codes_and_not_by_its_words(tokens, endpoint):
    refusal = {"error": "invalid_client", "error_description": "AADSTS7000215: s3cret is wrong"}
    endpoint.refusals.append(web.json_response(refusal, status=401))
    assert await tokens.get() == BadCredentials(
        "no OAuth token: HTTP 401 invalid_client AADSTS7000215; check the account's secret"
    )


@pytest.mark.parametrize(("status", "outcome"), [(403, Failed), (503, Failed), (429, Throttled)])
async def test_an_error_page_does_not_blame_the_credentials(tokens, endpoint, status, outcome):
    endpoint.refusals.append(web.Response(status=status, text="<html>Sorry</html>"))
    assert isinstance(await tokens.get(), outcome)
    assert await tokens.get() == "token-2"
