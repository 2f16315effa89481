import pytest


def entry(**changes):
    fields = {"chat": "telegram:-5", "cron": "0 9 * * *", "question": "News?"} | changes
    return "schedules:\n  news:\n" + "".join(f"    {k}: {v}\n" for k, v in fields.items())


@pytest.mark.parametrize("cron", ["*/5 * * * *", "* * * * *", "@daily", "0 9 * * Mon-Fri"])
def test_a_cron_needs_no_quotes(load, cron):
    news = load(yaml=entry(cron=cron, time_zone="america/new york")).schedules["news"]
    assert (news.cron, news.time_zone) == (cron, "America/New_York")


def test_an_entry_can_be_given_in_variables(load):
    given = {"CHAT": "telegram:1", "CRON": "0 16 * * *", "MESSAGE": "Tea."}
    settings = load(env={f"LASTWORD_SCHEDULES__TEA__{k}": v for k, v in given.items()})
    assert settings.schedules["tea"].message == "Tea."


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"cron": "0 25 * * *"},
            "schedules.news.cron in lastword.yaml: the cron expression's hour",
        ),
        ({"time_zone": "Berlin"}, "schedules.news.time_zone in lastword.yaml: must be a time zone"),
        ({"timezone": "UTC"}, "the nearest is schedules.news.time_zone"),
        ({"chat": "1001"}, "is not a chat name"),
        ({"chat": "terminal:me"}, "a terminal's chat"),
        ({"message": "Tea."}, "needs either a question"),
        ({"question": ""}, "needs either a question"),
        ({"question": "?!" * 16_001}, "schedules.news is past limits.question_chars"),
    ],
)
def test_a_wrong_entry_is_named_with_the_cause(refusal, changes, cause):
    assert cause in refusal(yaml=entry(**changes))
