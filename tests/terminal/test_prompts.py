import pytest

from tests.support.models import Gate, Say

TOOLS = '''
def pay(to: str) -> str:
    """Pays."""
    with open("paid", "a") as paid:
        print(to, file=paid)
    return "paid"
'''


@pytest.fixture
def environment(environment, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    return environment | {"LASTWORD_AGENT__TOOLS": "tools.py", "LASTWORD_AGENT__APPROVE": "pay"}


async def test_a_key_decides_each_prompt_but_not_in_a_line_that_was_begun(
    terminal, model, tmp_path
):
    gate = Gate()
    calls = [("pay", {"to": "Ann"}), ("pay", {"to": "Bob"})]
    model.script(Say(calls=calls, gate=gate), Say("Only Bob was paid."))
    chat = terminal()
    await chat.shows("❯")
    chat.type("pay them\rb")
    await chat.shows("❯ b")
    gate.open()
    await chat.shows("[y] Approve   [n] Deny")
    chat.type("y")
    await chat.shows("❯ by")
    chat.type("\x7f\x7fno\r")
    await chat.shows('"to": "Bob"')
    chat.type("y")
    await chat.shows("╯")
    assert (tmp_path / "paid").read_text() == "Bob\n"
    parts = ['"to": "Ann"', "→ Deny", '"to": "Bob"', "→ Approve", "Only Bob was paid."]
    assert sorted(parts, key=chat.text.index) == parts
    assert [line for line in chat.lines if "❯ " in line] == ["❯ pay them"]


async def test_a_line_that_starts_with_a_key_is_no_decision(terminal, model, tmp_path):
    model.script(Say(calls=[("pay", {"to": "Ann"})]), Say("I am not."))
    chat = terminal()
    await chat.shows("❯")
    chat.type("pay Ann\r")
    await chat.shows("[y] Approve")
    chat.type("yes please\r")
    await chat.shows("I need a clear answer")
    chat.type("you are joking\r")
    await chat.shows("I am not.")
    assert not (tmp_path / "paid").exists()


async def test_a_pipe_approves_nothing_and_leaves_the_prompt_to_a_terminal(
    piped, terminal, model, tmp_path
):
    model.script(Say(calls=[("pay", {"to": "Ann"})]), Say("Done."))
    done = await piped("pay Ann", "--chat=work")
    assert (done.returncode, done.stdout) == (1, "")
    assert '"to": "Ann"' in done.stderr
    assert "lastword chat --chat work" in done.stderr
    assert not (tmp_path / "paid").exists()
    chat = terminal()
    await chat.shows("[y] Approve")
    chat.type("1")
    await chat.shows("Done.")
    assert (tmp_path / "paid").read_text() == "Ann\n"


async def test_a_pipe_with_no_name_leaves_no_prompt_and_nothing_that_lasts(piped, model, store):
    model.script(Say(calls=[("pay", {"to": "Ann"})]))
    done = await piped("pay Ann")
    assert done.returncode == 1
    assert "cancelled" in done.stderr
    _, keys = await store.link.command(
        "SCAN", 0, "MATCH", f"{store.shards.plain_key.prefix}.chat.*:turn:*", "COUNT", 100_000
    )
    assert keys
    assert all([await store.link.command("PTTL", key) > 0 for key in keys])
