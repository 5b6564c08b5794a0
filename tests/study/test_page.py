"""The annotator's page under real fingers, keyboards and connections."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from jaxdial.study.chat.ratings import read_records
from tests.study.helpers import remote, transcripts_of, write_study

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True}
LONG_REPLY = """**Plan** for NASA: it was -5 in 1999. 3 people came :)
See docs.example.org or mail ann@example.org

1. Ask in New York
2. Keep <u>this</u> and ![a cat](http://127.0.0.1/cat.png) as text

```python
def plan(steps):
    return [step.strip() for step in steps if step and not step.startswith("#")]
```

| city | temperature | inhabitants | founded | recommendation |
|---|--:|--:|--:|---|
| Reykjavik | -5 | 139,875 | 1786 | unconditionally |

""" + "\n\n".join(f"Paragraph {number} goes on." for number in range(12))
RIGHT_TO_LEFT = "مرحبا! هذه خطة NASA:\n\n- אחת, שתיים\n- שלוש!\n\nAnd one line in English."


def consent(page, url):
    page.goto(url)
    page.get_by_label("I have read this").check()
    page.get_by_role("button", name="Continue").click()
    return page


def button(page, name):
    return page.get_by_role("button", name=name)


def has_touch(page):
    """Playwright gives Firefox a phone's size, but not its touch screen."""
    return page.context.browser.browser_type.name != "firefox"


def tap(target):
    if has_touch(target.page):
        target.tap()
    else:
        target.click()


def send(page, text):
    page.locator("#draft").fill(text)
    button(page, "Send").click()


def sit_idle(folder, seconds):
    with closing(sqlite3.connect(folder / "study.sqlite")) as database, database:
        database.execute("UPDATE conversations SET active_at = active_at - ?", [seconds])


# Whether a tap on each button would reach it, at the moment at which its screen appears.
NOTE_REACHABLE = """() => new MutationObserver((_, observer) => {
  if (document.getElementById("ready").hidden) return;
  observer.disconnect();
  window.reachable = [...document.querySelectorAll("#ready button")].map((button) => {
    const { x, y, width, height } = button.getBoundingClientRect();
    return width ? document.elementFromPoint(x + width / 2, y + height / 2) === button : null;
  });
}).observe(document.getElementById("ready"), { attributeFilter: ["hidden"] })"""


def test_on_a_phone_with_long_replies_and_a_poor_connection(browser, serve, endpoint, tmp_path):
    endpoint.replies += [LONG_REPLY, RIGHT_TO_LEFT]
    server = serve(write_study(tmp_path, [remote(endpoint, "a")]))
    page = consent(browser.new_page(**PHONE), server.url)
    button(page, "Start").click()
    page.locator("#draft").click()  # which waits for the chat, as typing does not
    page.keyboard.type("two")
    page.keyboard.press("Enter" if has_touch(page) else "Shift+Enter")
    page.keyboard.type("lines")
    button(page, "Send").click()
    reply = page.locator("#messages .markdown").first
    expect(reply).to_contain_text("NASA: it was -5 in 1999. 3 people came :)")
    expect(reply).to_contain_text("docs.example.org or mail ann@example.org")
    expect(reply).to_contain_text("<u>this</u> and ![a cat]")
    counts = [reply.locator(tag).count() for tag in ("br", "ol li", "pre", "td", "u, img")]
    assert counts == [1, 2, 1, 5, 0]
    expect(reply.locator("strong")).to_be_in_viewport(ratio=1)
    expect(reply.get_by_text("Paragraph 11")).not_to_be_in_viewport()
    assert page.locator("#scroller").evaluate("box => box.scrollWidth - box.clientWidth") == 0

    page.context.set_offline(True)
    send(page, "שלום!")
    expect(page.locator("#pending")).to_contain_text("שלום!")
    expect(page.get_by_text("Not sent yet")).to_be_in_viewport()
    page.context.set_offline(False)
    expect(page.get_by_text("مرحبا")).to_have_css("direction", "rtl")
    expect(page.get_by_text("one line in English")).to_have_css("direction", "ltr")
    expect(page.locator("#messages .typed").last).to_have_css("direction", "rtl")
    expect(page.locator("#pending")).to_be_hidden()

    button(page, "End and rate").click()
    page.get_by_label("4 (excellent)").check()
    page.evaluate(NOTE_REACHABLE)
    button(page, "Submit").click()
    expect(page.get_by_text("Your rating is saved")).to_be_visible()
    assert page.evaluate("reachable") == [False, False]
    button(page, "Finish").click()
    expect(page.get_by_text("Thank you for taking part")).to_be_visible()
    (rated,) = transcripts_of(tmp_path)
    said = [turn["text"] for turn in rated["turns"]]
    assert said == ["two\nlines", LONG_REPLY, "שלום!", RIGHT_TO_LEFT]


def test_at_a_desk_with_a_time_limit_and_a_second_browser(browser, serve, endpoint, tmp_path):
    protocol = {"conversations_per_system": 1, "min_exchanges": [1]}
    crowd = {"completion_code": "C0DE"}
    server = serve(write_study(tmp_path, [remote(endpoint, "a")], protocol=protocol, crowd=crowd))
    link = f"{server.url}?workerId=ann&hitId=7"
    page = consent(browser.new_page(), link)
    button(page, "Start").click()
    expect(page.locator("#draft")).to_be_focused()

    other = browser.new_page()
    other.goto(f"{server.url}?workerId=bob")
    expect(other.get_by_text("return the task")).to_be_visible()
    expect(other.get_by_label("I have read this")).to_be_hidden()
    consent(other, link)
    expect(other.get_by_text("at work in another browser")).to_be_visible()
    expect(button(other, "Start")).to_be_hidden()

    sit_idle(tmp_path, 1090)
    expect(page.locator("#warning")).to_contain_text(
        "Are you still there? If not, this conversation ends in 1:"
    )
    button(page, "I am still here").click()
    expect(page.locator("#warning")).to_be_hidden()
    sit_idle(tmp_path, 1201)
    expect(page.locator("#notice")).to_contain_text("for too long. It does not count.")

    button(page, "Start").click()
    draft = page.locator("#draft")
    draft.fill("日本")
    draft.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    draft.press("Shift+Enter")
    expect(draft).to_have_value("日本\n")
    draft.press_sequentially("ok\n")
    button(page, "End and rate").click()
    score = page.get_by_label("1 (bad)")
    score.check()
    score.press("Enter")
    page.get_by_label("good", exact=True).check()
    button(page, "Submit").click()
    button(page, "Finish").click()
    expect(other.get_by_text("already finished this study")).to_be_visible()
    with closing(sqlite3.connect(tmp_path / "study.sqlite")) as database:
        query = "SELECT link FROM visits WHERE finished_at <= code_given_at"
        assert database.execute(query).fetchall() == [('{"hitId": "7"}',)]
    (rated,) = read_records(tmp_path).rated
    assert (rated["turns"][0]["text"], rated["turns"][1]["good"]) == ("日本\nok", 1)
