from lastword_shared.model.address import Address
from lastword_shared.model.prompts import approval_prompt


async def test_an_operator_lists_and_decides_prompts_and_sees_who_decided(cli, store):
    assert "No prompt waits" in (await cli("prompts")).out
    asking = approval_prompt("pay", {"to": "Eve\x1b[2J"}, "")
    prompt = await store.prompts.offer(Address("api", "1"), asking)
    assert '"to": "Eve\\u001b[2J"' in (await cli("prompts", "api:1")).out
    (listed,) = (await cli.json("prompts"))["prompts"]
    assert (listed["id"], listed["decision"]) == (prompt, None)

    assert "'approve', 'deny'" in (await cli("decide", prompt, "maybe")).err
    decided = await cli.json("decide", prompt, "deny", "--by", "Dana")
    assert decided["decision"]["choice"] == "deny"
    again = await cli("decide", prompt, "approve")
    assert again.code and "decided already. Dana chose Deny" in again.err
    assert "Dana chose Deny with `lastword decide` at 20" in (await cli("turn", listed["turn"])).out
