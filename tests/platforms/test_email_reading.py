"""How a mail is judged and read. tests/real/test_email.py has the way through a mailbox."""

import subprocess
import sys
import time
from email.utils import formatdate

import pytest
from pydantic import ValidationError

from lastword.settings import CATALOG
from lastword_platforms.email import EXCHANGE_ONLINE, EmailSettings, progress
from lastword_platforms.email.authentication import address_in, why_unproven
from lastword_platforms.email.headers import HEADER_BYTES, Header
from lastword_platforms.email.messages import LOGO_BYTES, empty_message, read_message
from lastword_platforms.email.progress import Progress
from lastword_platforms.email.threads import Placement
from lastword_producer.operations.person_ids import read_id
from lastword_shared.model.address import Address
from lastword_shared.platform.inbound import Addressed, Unreadable
from tests.support.documents import PNG
from tests.support.mail import ANN, AUTHSERV_ID, BOT, mail

SENDS = {"host": "smtp.example.org", "sender": f"Bot <{BOT}>"}
READS = SENDS | {"imap_host": "imap.example.org", "authserv_id": AUTHSERV_ID}
READS |= {"username": "bot", "password": "secret"}
ACCOUNT, CHAT = EmailSettings(**READS), Address("email", ANN.id)


def header_of(written, arrived_at=None):
    return Header(bytes(written).partition(b"\r\n\r\n")[0], arrived_at or time.time())


def read(written, answers_us=False):
    placement = Placement(CHAT, answers_us=answers_us)
    return read_message(ACCOUNT, header_of(written), placement, bytes(written))


def reply(text):
    return read(mail(text, In_Reply_To="<ours@example.org>", Subject="Re: Trains"), True)


def test_people_are_taken_as_they_are_typed():
    typed = "Ann Lee <Ann@Example.com>; O'Neil@x.org b@x.org, Team.example @b.example,*@c.example"
    assert EmailSettings(**READS, allowed_users=typed).allowed_users == (
        *("ann@example.com", "o'neil@x.org", "b@x.org"),
        *("*@team.example", "*@b.example", "*@c.example"),
    )
    assert read_id(ACCOUNT, "ANN@example.COM") == ANN.id


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (READS | {"allowed_users": "ann"}, "takes addresses"),
        (READS | {"authserv_id": None}, "needs authserv_id"),
        (READS | {"username": None, "password": None}, "to read its mailbox"),
        (READS | {"imap_host": "imaps://imap.example.org"}, "host alone"),
        (READS | {"oauth_tenant": "acme"}, "oauth_client_id"),
        (READS | {"oauth_client_id": "a", "oauth_client_secret": "b"}, "oauth_refresh_token"),
        (SENDS | {"allowed_users": ANN.id}, "needs imap_host"),
    ],
)
def test_a_wrong_setting_gets_advice(given, advice):
    with pytest.raises(ValidationError, match=advice):
        EmailSettings(**given)


def test_gmail_and_microsoft_need_no_authserv_id_and_a_mailbox_is_an_identity():
    hosts = "IMAP.gmail.com", "outlook.office365.com"
    known = [EmailSettings(**READS | {"imap_host": host, "authserv_id": None}) for host in hosts]
    assert [each.trusted_authserv_id for each in known] == ["mx.google.com", EXCHANGE_ONLINE]
    assert len({each.identity for each in (*known, ACCOUNT)}) == 3
    assert EmailSettings(**SENDS).identity is CATALOG.source_of(EmailSettings(**SENDS)) is None


def test_sending_imports_nothing_that_reads_mail():
    check = "import sys, lastword_platforms.email.send; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not {"imapclient", "mailparser_reply", "lxml"} & set(loaded)


@pytest.mark.parametrize(
    ("results", "passes"),
    [
        ("mx; dkim=pass header.i=@example.com header.s=s1", True),
        ('MX 1; DKIM = Pass (2048-bit key; (sic)) header.d=Example.com header.b="a;b"', True),
        (
            'mx; spf=pass (mx: domain of a@example.com is fine) smtp.mailfrom="a=b@example.com"',
            True,
        ),
        ("mx; spf=pass smtp.mailfrom=b.example.com; dmarc=pass header.from=example.com", True),
        ("mx; none", False),
        ("mx.evil; dmarc=pass header.from=example.com", False),
        ("dmarc=pass header.from=example.com", False),
        ("mx; dkim=pass header.d=evil.org; spf=pass smtp.mailfrom=x@notexample.com", False),
        ("mx; dkim=pass header.d=evil.org header.i=@example.com", False),
        ("mx; dkim=fail header.d=example.com; dkim=pass header.d=evil.org", False),
        ("mx; spf=pass smtp.helo=example.com", False),
        ("mx; dmarc=pass", False),
        ("mx; spf=pass smtp.mailfrom=example.com; dmarc=fail header.from=example.com", False),
        ("mx; spf=fail (x; dkim=pass header.d=example.com) smtp.mailfrom=evil.org", False),
        ('mx; spf=none smtp.mailfrom="; dkim=pass header.d=example.com "@evil.org', False),
        (r'mx; spf=none smtp.mailfrom="\"; dkim=pass header.d=example.com;\""@evil.org', False),
        ('mx; spf=pass smtp.mailfrom="a@example.com"@evil.org', False),
        ('mx; spf=none (of "); dkim=pass header.d=example.com; ("@evil.org)', False),
        ("mx; dkim=pass header.d=example.com (never closed", False),
        ("mx; arc=pass (i=1 dkim=pass header.d=example.com)", False),
    ],
)
def test_only_the_servers_pass_for_the_from_domain_counts(results, passes):
    forged = "mx; dmarc=pass header.from=example.com"
    assert (not why_unproven(ANN.id, [results, forged], "mx")) == passes


@pytest.mark.parametrize(
    ("start", "dmarc", "passes"),
    [
        ("", "pass", True),
        ("", "bestguesspass", True),
        ("mx.microsoft.com 1; ", "pass", True),
        ("", "none", False),
        ("evil.org; ", "pass", False),
    ],
)
def test_exchange_online_may_leave_out_its_name(start, dmarc, passes):
    results = (
        f"{start}spf=none (sender IP is 192.0.2.1) smtp.mailfrom=b.example; dkim=none (message not "
        f"signed) header.d=none;dmarc={dmarc} action=none header.from=example.com;compauth=pass"
    )
    assert (not why_unproven(ANN.id, [results], EXCHANGE_ONLINE)) == passes


@pytest.mark.parametrize(
    ("headers", "address"),
    [
        (["Lee, Ann B. <Ann@example.com>"], "Ann@example.com"),
        (["ann@example.com (Ann <bob@example.com>)"], "ann@example.com"),
        (['"ann@example.com <ann@example.com>" <eve@evil.org>'], "eve@evil.org"),
        (["=?utf-8?q?ann=40example.com?="], ""),
        (["ann@example.com <eve@evil.org>"], ""),
        (["<ann@example.com>, <eve@evil.org>"], ""),
        (["ann@example.com, eve@evil.org"], ""),
        (['"x"@example.com'], ""),
        (["eve%evil.org@example.com"], ""),
        (["ann@example.com", "eve@evil.org"], ""),
        ([], ""),
    ],
)
def test_a_mail_has_one_sender_or_none(headers, address):
    assert address_in(headers) == address


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("Auto-Submitted: No (a person)", ""),
        ("X-Auto-Response-Suppress: DR, OOF", ""),
        ("Auto-Submitted: auto-replied; owner=x", "a program"),
        ("X-Autoreply: yes", "a program"),
        ("Return-Path: <>", "a bounce"),
        ("Content-Type: multipart/report; report-type=delivery-status", "a bounce"),
        ("List-Id: <news.example.com>", "a list"),
        ("Precedence: Bulk", "a list"),
        ("From: eve@evil.org", "exactly one"),
        ("From : eve@evil.org", "exactly one"),
        ("no header\r\nFrom: eve@evil.org", "exactly one"),
        pytest.param("X: " + "x" * HEADER_BYTES, "exactly one", id="cut short"),
    ],
)
def test_what_no_person_wrote_is_ignored(line, why):
    start = f"Authentication-Results: {AUTHSERV_ID};\r\n dkim=pass header.d=example.com\r\n"
    found = Header(f"{start}From: {ANN.id}\r\n{line}\r\n\r\n".encode(), 0).why_ignored(ACCOUNT)
    assert why in found and bool(found) == bool(why)


@pytest.mark.parametrize(
    ("headers", "why"),
    [
        ({"From": "BOT@example.org"}, "own address"),
        ({"From": "MAILER-DAEMON@example.com"}, "a program"),
        ({"From": "no-reply@example.com"}, "a program"),
        ({"Authentication_Results": None}, "no Authentication-Results"),
    ],
)
def test_some_senders_get_no_reply(headers, why):
    assert why in header_of(mail(**headers)).why_ignored(ACCOUNT)


def test_any_bytes_in_a_header_give_plain_text():
    raw = b"From: =?utf-16?b?ANg=?= \xff <a@x.org>\r\nSubject: =?utf-8?q?a=0D=0Ab?= Z\xc3\xbcge\r\n"
    header = Header(raw + b"Date: 99 Foo 99999999999 1:2\r\nMessage-ID: <a\x00b>\r\n", 5)
    assert (header.subject, header.id, header.dated_at) == ("a b Züge", "", 5)
    assert header.sender.name.isprintable() and header.key


def test_the_servers_own_date_outlasts_a_rebuild_and_tells_what_came_before_an_erasure():
    received = f"from a.example by {AUTHSERV_ID}; {formatdate(1_700_000_000)}"
    header = header_of(mail(Received=received))
    message = empty_message(header, Placement(CHAT))
    assert header.dated_at == message.sent_at == pytest.approx(message.heard_at, abs=200)
    assert (message.sent_at, message.addressed) == (1_700_000_000, Addressed.IMPLICITLY)


QUOTE = "> Deploy?\n>\n> 1. Now"
GMAIL = f"On Mon, 4 Jan 2027 at 09:15, Bot <{BOT}> wrote:\n\n{QUOTE}"
OUTLOOK = f"From: Bot <{BOT}>\nSent: Monday, 4 January 2027 09:15\nTo: Ann\nSubject: Hi\n\nDeploy?"
FORWARD = (
    "---------- Forwarded message ---------\nFrom: Carl <carl@example.net>\nDate: Monday\n"
    f"Subject: Hi\nTo: <{BOT}>\n\n/new\nThe rent is 900."
)


@pytest.mark.parametrize(
    "text",
    [
        f"Yes\n\n{GMAIL}",
        f"Yes\n\nOn Mon, 4 Jan 2027 at 09:15, Bot <\n{BOT}> wrote:\n\n{QUOTE}",
        f"Yes\nOn 04/01/2027 09:15, Bot wrote:\n{QUOTE}\n\n-- \nAnn\nTel. 123",
        f"Yes\n\nSent from my iPhone\n\n> On 4 Jan 2027, at 09:15, Bot <{BOT}> wrote:\n> \n{QUOTE}",
        f"Yes\n\nViele Grüße\nA.\n\nAm 04.01.27 um 09:15 schrieb Bot:\n{QUOTE}",
        f"Yes\n\nпн, 4 янв. 2027 г. в 09:15, Bot <{BOT}>:\n\n{QUOTE}",
        f"Yes\n\nAnn Lee\nHead of Trains\n\n________________________________\n{OUTLOOK}",
        f"Yes\n\nGet Outlook for iOS<https://aka.ms/o0ukef>\n________________________________\n{OUTLOOK}",
        f"Yes\n\nThanks, Ann\n\n-----Original Message-----\n{OUTLOOK}",
        "Yes\n[cid:logo]\n\nDe : Bot\nEnvoyé : lundi\nÀ : Ann\nObjet : Hi\n\nDeploy?",
        f"{GMAIL}\n\nYes\n\n-- \nAnn",
        f"Yes\n\n{QUOTE}",
        "Yes\n\n" + OUTLOOK.replace(":", "\xa0:"),
        "Yes\n\n" + OUTLOOK.replace("\n", "\n "),  # As its HTML reads.
        f"Yes\n\nSent from Outlook for Android<https://aka.ms/AAb9ysg>\n_____\n{OUTLOOK}",
        f"Yes\n\n| [cid:logo] | Ann Lee<br>Head of Rail |\n| --- | --- |\n\n{OUTLOOK}",
        f"Yes\n\nCheers,\nAnn\nAcme Ltd.\nm: +44 123 | www.acme.example\n\n{GMAIL}",
        f"Yes\n\nThanks!\nAnn\n\nThis mail is confidential.\nIf not yours, tell us.\n\n{GMAIL}",
        f"Yes\n\n-- \nAnn\nWe keep you moving.\n\n{GMAIL}",
        f"Yes\n\nVon meinem iPhone gesendet\n\n{GMAIL}",
    ],
)
async def test_a_reply_is_its_words_without_the_quotation_and_the_signature(text):
    message = reply(text)
    assert (message.text, message.forwards, message.reply_to.by_bot) == ("Yes", (), True)
    whole = (await message.complete()).text
    assert not [words for words in ("Deploy?", "wrote", "Trains\n", "Bot") if words in whole]


@pytest.mark.parametrize(
    "own",
    [
        "Yes\n\nbut only after five",
        "Yes\n- staging only",
        "Yes\n[image: 1, plan.png]\nif you do it like this",
        "Email: ann@example.com\nName: the Bot\nOrder: 7\n\nWhere is it?",
        "Yes\nThanks, but not today",
        "Yes\nTake the old one",  # "Tak" is a greeting.
        "Yes\n/var/log",
        "Yes\nThanks\nand wait until Friday",
        "Yes\nAnn\nNot before five",
        "Yes\n\nBest,\nAnn\n\nUse staging.",
        "Yes\n\nBest,\nAnn\n\nP.S. Not today",
        "Yes\n\n---\n\n    indented()",
        "Yes\nOn Friday I wrote it down",
        "It says:\n\n> disk full",
    ],
)
def test_no_words_of_the_sender_are_taken_for_a_quotation_or_a_signature(own):
    assert reply(f"{own}\n\n{GMAIL}").text == reply(own).text == own


@pytest.mark.parametrize(
    ("to", "answers_us", "kind"),
    [
        ({"To": f"'{BOT}' <{BOT.upper()}>"}, False, "direct"),
        ({"Cc": "Bob <bob@example.com>"}, False, "group"),
        ({"To": "bob@example.com"}, False, "group"),
        ({"Cc": "bob@example.com"}, True, "direct"),
    ],
)
async def test_a_yes_that_may_be_for_someone_else_is_talk(to, answers_us, kind):
    message = read(mail("Yes", In_Reply_To="<1@example.com>", **to), answers_us)
    assert (message.place.kind, (await message.complete()).place.kind) == (kind, "direct")


def test_answers_between_quotations_keep_them():
    inline = (
        f"On Monday, Bot <{BOT}> wrote:\n> Which day?\n\nFriday.\n\n> Which train?\n\nThe first."
    )
    assert reply(inline).text == inline
    pointed = reply(f"On Monday, Bot <{BOT}> wrote:\n> Take the bus.\n\nWhy?")
    assert (pointed.text, pointed.reply_to.text) == ("Why?", "Take the bus.")
    assert "Never." in reply(f"See below.\n\n{OUTLOOK} Never.").reply_to.text
    assert reply("Really?\n\nOn Monday, Carl wrote:\n> It is 900.").reply_to.text == "It is 900."
    assert reply(f"Thanks\n\n{GMAIL}").reply_to.text == ""


def test_a_forwarded_mail_is_kept_and_is_not_the_senders_own():
    for message in read(mail(f"True?\n\n{FORWARD}")), reply(f"True?\n\n{FORWARD}\n\n{GMAIL}"):
        assert (message.text, [each.text for each in message.forwards]) == ("True?", [FORWARD])
    assert read(mail(f"Is she right?\n\n{GMAIL}")).text.endswith(QUOTE)


@pytest.mark.parametrize(
    ("subject", "text", "words", "question"),
    [
        ("Trains", "When?\n\n-- \nAnn", "When?", "Subject: Trains\n\nWhen?\n\n-- \nAnn"),
        ("When is the train?", "", "", "Subject: When is the train?"),
        ("Hi", "/new When?", "/new When?", "/new When?"),
        ("/help", "Sent from my iPhone", "/help", "/help"),
        ("/new", "When?", "/new\n\nWhen?", "/new\n\nWhen?"),
    ],
)
async def test_the_subject_is_part_of_a_first_question(subject, text, words, question):
    message = read(mail(text, Subject=subject))
    assert (message.text, (await message.complete()).text) == (words, question)


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("iso-8859-1", "cp1252", "Grüße, 5 €"),
        ("gb2312", "gbk", "你好"),
        ("iso-2022-jp",) * 2 + ("電車",),
    ],
)
async def test_text_and_text_files_are_read_in_their_charset(charset, codec, text):
    written, declared = mail(), {"params": {"charset": charset}}
    written.set_content(text.encode(codec), "text", "plain", **declared)
    written.add_attachment(text.encode(codec), "text", "csv", filename="Größe.csv", **declared)
    message = read(written)
    (file,) = message.files
    assert (message.text, file.name, await file.fetch(99)) == (text, "Größe.csv", text.encode())


@pytest.mark.parametrize(("delsp", "joint"), [("no", " "), ("yes", "")])
def test_lines_that_were_wrapped_for_the_way_are_joined(delsp, joint):
    written, declared = mail(), {"format": "flowed", "delsp": delsp}
    written.set_content("a \nb\n From c \n> d \n> e\n\nf \n-- \nAnn", params=declared)
    assert read(written).text == f"a{joint}b\nFrom c\n> d{joint}e\n\nf"


def test_html_alone_is_read_as_text_and_its_quotation_is_found():
    written = mail(In_Reply_To="<ours@example.org>")
    written.set_content(
        '<style></style><div>See\b<a href="https://a.example/x">this</a></div><br><div>On Monday, '
        f'Bot &lt;<a href="mailto:{BOT}">{BOT}</a>&gt; wrote:<br></div><blockquote>Hi</blockquote>',
        subtype="html",
    )
    assert read(written, True).text == "See [this](https://a.example/x)"


async def test_a_picture_in_the_text_counts_and_a_logo_does_not():
    written = mail("What is this?")
    pictures = {
        "shot": PNG,
        "logo": PNG + b"1",
        "photo": PNG + bytes(LOGO_BYTES),
        "icon": b"<svg/>",
    }
    shot, *others = (f'<img src="cid:{name}">' for name in pictures)
    written.add_alternative(f"<p>What is this?</p>{shot}<p>Ann Lee</p>{''.join(others)}", "html")
    for name, data in pictures.items():
        written.get_body().add_related(data, "image", "png", cid=f"<{name}>", filename=name)
    written.add_attachment(b"0\x82", "application", "pkcs7-signature", filename="smime.p7s")
    message = read(written)
    assert (message.text, message.files) == ("What is this?", [])
    assert [file.name for file in (await message.complete()).files] == ["shot", "photo"]


async def test_an_attached_mail_is_a_file():
    written = mail("Read it")
    written.add_attachment(mail("Die Miete ist höher.", Subject="Größe"))
    (file,) = read(written).files
    assert file.name == "attachment.eml" and "Miete ist höher".encode() in await file.fetch(9999)


HTML = b"Content-Type: text/html\n\n"
NESTED = b"".join(
    b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(150)
)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"Content-Type: multipart/mixed\r\n\r\nHello", "malformed"),
        (b"Content-Type: application/pkcs7-mime\r\n\r\nAAAA", "encrypted"),
        (b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nx\n" * 300, "too_complex"),
        (b"Content-Type: message/rfc822\n\n" * 300, "too_complex"),
        (b"\r" * 3_000_000, "too_complex"),
        (NESTED + b"\n" * 200_000, "too_complex"),
        (HTML + b"<!-- -->" * 50_001, "too_complex"),
        (HTML + b" " * 2_000_001, "too_complex"),
        (HTML + b"<b>" * 200 + b"a " * 5000, "too_complex"),
    ],
    ids=["no boundary", "encrypted", "parts", "depth", "lines", "nested", "tags", "html", "deep"],
)
def test_a_mail_that_cannot_be_read_gets_the_cause(data, code):
    with pytest.raises(Unreadable) as refusal:
        read(data)
    assert refusal.value.notice.code == f"email.{code}"


async def test_what_has_been_read_is_known_after_a_restart_in_bounded_space(monkeypatch):
    class Cursors(dict):
        async def save_cursor(self, name, value):
            self.pop(name, None) if value is None else self.update({name: value})

    monkeypatch.setattr(progress, "PAGE_SIZE", 2)
    monkeypatch.setattr(progress, "PAGES", 2)
    cursors = Cursors()
    for number in range(20):
        known = Progress(cursors, cursors)
        assert not known.knows(f"mail {number}", number)
        known.remember(f"mail {number}", number)
        await known.save()
    known = Progress(cursors, cursors)
    assert all(known.knows(f"mail {number}", number) for number in range(20))
    assert not known.knows("late", 17) and len(cursors) == 4
