import pytest

SECRET = "whsec_" + "A" * 32
MINIMAL = {
    "SIGNAL": {"API_URL": "http://127.0.0.1:8081", "NUMBER": "+15550100"},
    "EMAIL": {"HOST": "smtp.example.com", "SENDER": "bot@example.com"},
    "HOMEASSISTANT": {"URL": "http://127.0.0.1:8123", "TOKEN": "t0ken"},
    "GITHUB": {"TOKEN": "t0ken"},
    "WEBHOOK": {"URL": "https://example.com/hook", "SECRET": SECRET},
}


def variables(platform, **changes):
    given = MINIMAL[platform] | changes
    return {f"LASTWORD_{platform}__{name}": value for name, value in given.items()}


@pytest.mark.parametrize(
    ("platform", "name", "value", "advice"),
    [
        ("SIGNAL", "NUMBER", "5550100", "country code"),
        ("SIGNAL", "ALLOWED_USERS", "group.YQ==", "groups go in recipients"),
        ("EMAIL", "SUBJECT", "Hi\nBcc: eve@example.net", "one line"),
        ("EMAIL", "SUBJECT", "=?utf-8?q?=0ABcc:_eve?=", "one line"),
        ("EMAIL", "SENDER", "Bot", "bot@example.com"),
        ("EMAIL", "HOST", "smtp.example.com:587", "host alone"),
        ("EMAIL", "RECIPIENTS", "*", "*@example.com"),
        ("HOMEASSISTANT", "SERVICES", "lock.unlock", "notify domain"),
        ("GITHUB", "REPOSITORIES", "shop", "acme/shop"),
        ("WEBHOOK", "SECRET", "hunter2", "base64"),
    ],
)
def test_a_wrong_setting_is_named_with_advice(refusal, platform, name, value, advice):
    message = refusal(env=variables(platform, **{name: value}))
    assert name in message
    assert advice in message


@pytest.mark.parametrize(
    ("typed", "port", "encryption"),
    [
        ({}, 587, "starttls"),
        ({"PORT": "25"}, 25, "starttls"),
        ({"PORT": "465"}, 465, "implicit"),
        ({"TLS": "implicit"}, 465, "implicit"),
        ({"TLS": "false"}, 25, "off"),
    ],
)
def test_mail_is_encrypted_unless_that_is_turned_off(load, typed, port, encryption):
    email = load(env=variables("EMAIL", **typed)).email
    assert (email.server_port, email.encryption) == (port, encryption)


def test_accounts_are_taken_as_people_type_them(load):
    yaml = """
signal:
  api_url: http://127.0.0.1:8081/
  number: +1 (555) 0100
  allowed_users: +15550111 +15550122
accounts:
  ci:
    platform: github
    token: t0ken
    login: github-actions[bot]
    repositories: [Acme/*]
  alerts:
    platform: email
    host: smtp.example.com
    sender: Alerts <bot@example.com>
    recipients:
      - @example.com
"""
    accounts = load(yaml=yaml).all_accounts()
    assert accounts["signal"].number == "+15550100"
    assert accounts["signal"].allowed_users == ("+15550111", "+15550122")
    assert accounts["ci"].repositories == ("acme/*",)
    assert accounts["alerts"].recipients == ("*@example.com",)
