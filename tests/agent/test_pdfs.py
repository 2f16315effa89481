"""What is found in a PDF, and the form in which each kind of model gets that."""

import io

import pytest
from PIL import Image

from lastword_producer.agent.files.child.pdf import SCANNED, read_pdf
from lastword_producer.backends.agui.messages import to_wire
from lastword_producer.backends.builtin.providers.request import window
from lastword_producer.backends.files import fit_files
from lastword_producer.backends.model_request import ModelRequest
from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.platform.file_types import PDF, PICTURE_TYPES
from tests.support.documents import SCAN, drawn, encrypted, pdf, printed, stream

PROSE = "".join(printed(f"Line {n} of a long page of text", y=700 - 14 * n) for n in range(40))
PAGES = tuple(File(f"page {n}", b"jpeg" * (n < 3), "image/jpeg") for n in (1, 2, 3))
LEASE = ModelMessage("user", files=(File("a.pdf", b"%PDF", PDF, "Its text", PAGES, "Its values"),))


def read(data):
    return read_pdf(data, 300, 100_000)


def widget(x, y, width, entries):
    return f"<</Type/Annot/Subtype/Widget/Rect[{x} {y - 3} {x + width} {y + 11}]{entries}>>"


def box(x, y, entries, on="Yes"):
    return widget(x, y, 12, f"/FT/Btn/AP<</N<</{on} 5 0 R/Off 5 0 R>>>>{entries}")


@pytest.mark.parametrize(
    ("page", "is_scan"),
    [
        (SCAN, True),
        (SCAN + printed("7"), True),
        (SCAN + printed("Signed electronically. " * 10), True),
        ("q 6120 0 0 7920 0 0 cm /X Do Q", True),
        ("q 240 0 0 150 72 500 cm /I Do Q" + printed("My passport"), True),
        ("".join(f"{n} {n} 1 1 re f " for n in range(300)), True),
        (SCAN + "".join(printed("Filed with the court. " * 5, 9, 9 * n) for n in range(9)), True),
        ("q 100 0 0 200 50 400 cm /I Do Q", True),
        ("".join(f"{n} {n} m {n} 9 l " for n in range(600)) + "f", True),
        (SCAN + "3 Tr " + PROSE, False),
        ("q 612 0 0 792 0 0 cm /X Do Q" + printed("A letter under a logo"), False),
        ("", False),
    ],
    ids=[
        *("bare", "number", "stamp", "nested", "card", "outlines", "small print", "receipt"),
        *("one outline", "OCR", "logo", "blank"),
    ],
)
def test_a_page_is_a_scan_if_its_text_is_not_what_it_says(page, is_scan):
    extract = read(drawn(PROSE, page))
    assert extract.pages == ["page 2"] * is_scan
    assert (SCANNED in extract.text) == is_scan and "Line 39" in extract.text


def test_a_scans_page_is_drawn_large_enough_to_read():
    (picture,) = read(drawn(SCAN)).pictures
    page = Image.open(io.BytesIO(picture)).convert("L")
    assert page.width > 1200 and page.getpixel((50, 50)) < page.getpixel((1200, 50)) < 200


def test_a_pdf_that_opens_with_no_password_goes_as_text():
    extract = read(encrypted(pdf("Hi"), ""))
    assert (extract.text, extract.goes_whole) == ("[Page 1]\nHi", False)


def test_an_arabic_ligature_keeps_the_order_of_its_letters():
    cmap = "3 beginbfchar <61> <062B> <62> <06440627> <63> <0629> endbfchar"
    data = drawn(printed("caba"), annotations=[stream(cmap)], font="/ToUnicode 100 0 R")
    assert read(data).text == "[Page 1]\nثلاثة"


def test_a_forms_values_stand_beside_their_labels():
    labels = [
        *(("Surname:", 72, 700), ("Town:", 300, 700), ("Notes", 72, 674), ("I agree", 90, 620)),
        *(("Send news", 72, 600), ("Card", 90, 580), ("Cash", 190, 580), ("Country", 72, 560)),
        *(("Days", 72, 540), ("Date:", 72, 520)),
    ]
    fields = [
        widget(340, 700, 100, "/FT/Tx/T(Text2)"),
        widget(130, 700, 150, f"/FT/Tx/T(Text1)/V<FEFF{'Müller 李'.encode('utf-16-be').hex()}>"),
        widget(72, 660, 300, "/FT/Tx/T(n)/TU(Your notes)/V(one\\rtwo)"),
        box(72, 620, "/T(b1)/V/Yes/AS/Yes"),
        box(135, 600, "/T(b2)/V/Off/AS/Off"),
        box(72, 580, "/Ff 32768/T(pay)/V/1/AS/Off", on="0"),
        box(172, 580, "/Ff 32768/T(pay)/V/1/AS/1", on="1"),
        widget(130, 560, 90, "/FT/Ch/Ff 131072/T(c)/Opt[[(DE)(Germany)][(NO)(Norway)]]/V(NO)"),
        widget(130, 540, 90, "/FT/Ch/Ff 2097152/T(d)/Opt[(Mon)(Tue)(Wed)]/V[(Mon)(Wed)]"),
        "<</Type/Annot/Subtype/FreeText/Rect[130 517 200 531]/Contents(2 May)>>",
        widget(130, 500, 90, "/FT/Tx/F 2/T(hidden)/V(internal)"),
    ]
    page = "".join(printed(*label) for label in labels)
    extract = read(drawn(page, annotations=fields, form="/NeedAppearances true"))
    assert extract.note.splitlines() == [
        "[Filled in on page 1:]",
        "Surname (field Text1): Müller 李",
        "Town (field Text2): [empty]",
        "Notes (field Your notes): one / two",
        "I agree (field b1): checked",
        "Send news (field b2): not checked",
        "Card (field pay, option 0): not checked",
        "Cash (field pay, option 1): checked",
        "Country (field c): Norway",
        "Days (field d): Mon; Wed",
        "Date (typed onto the page): 2 May",
    ]
    assert extract.text.endswith(extract.note)


def test_a_form_that_lost_its_list_of_fields_in_a_merge_keeps_its_values():
    data = drawn(printed("Town:"), annotations=[widget(130, 720, 90, "/FT/Tx/T(t)/V(Oslo)")])
    assert read(data).text.endswith("Town (field t): Oslo")


@pytest.mark.parametrize("blank", ["", " ____________", " ........................"])
def test_a_flattened_forms_values_are_put_back_in_their_rows(blank):
    labels = [("Surname:", 72, 700), ("Town:", 300, 700), ("Age:", 72, 680), ("Sum:", 72, 660)]
    page = "".join(printed(label + blank, x, y) for label, x, y in labels)
    page += printed("van Berg", 130, 699) + printed("Oslo", 350, 700) + printed("12.50", 130, 662)
    assert read(drawn(page)).text.endswith("side:]\nSurname: van Berg Town: Oslo\nSum: 12.50")


def test_a_comment_is_read_and_a_bare_highlight_is_not():
    note = "<</Type/Annot/Subtype/Text/Rect[130 717 150 731]/Contents(Make it 1000)>>"
    mark = "<</Type/Annot/Subtype/Highlight/Rect[72 717 90 731]>>"
    extract = read(drawn(printed("Pay 100"), annotations=[note, mark]))
    assert extract.note.splitlines()[1:] == ["Pay 100 (comment): Make it 1000"]


def test_a_dynamic_forms_values_are_read_from_its_xml():
    data = drawn(
        printed("Please wait"),
        annotations=[stream("<town>Oslo</town>")],
        form="/XFA[(datasets)100 0 R]",
    )
    assert "<town>Oslo</town>" in read(data.replace(b"/Type/Catalog", b"/NeedsRendering true")).text


def test_each_model_gets_the_form_that_it_takes_and_is_told_what_it_lacks():
    whole, paged, blind = (fit_files(LEASE, types) for types in ([PDF], PICTURE_TYPES, []))
    assert whole.files == LEASE.files and "Its values" in whole.text and "page" not in whole.text
    assert [file.name for file in paged.files] == ["a.pdf, page 1", "a.pdf, page 2"]
    assert "Its text" in paged.text and "'a.pdf': page 3. Say so" in paged.text
    assert (
        not blind.files and "page 1, page 2, page 3. Say so" in blind.text and "OCR" in blind.text
    )


def test_a_small_context_gets_fewer_pages():
    (message,) = window(ModelRequest("", [LEASE]), room=8000).messages
    assert message.files[0].shown_pages == PAGES[:1]


def test_an_outside_agent_gets_the_parts_of_a_long_picture():
    question = ModelMessage("user", "Read", files=(File("a.png", b"", "image/png", pages=PAGES),))
    ((text, *parts),) = (message["content"] for message in to_wire([question], "shop"))
    assert [part["type"] for part in parts] == ["image", "image"] and "page 3" in text["text"]
