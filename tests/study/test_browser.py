"""Whole studies in a real browser."""

from playwright.sync_api import expect

from tests.study.helpers import remote, transcripts_of, write_study

MARKUP = '<img src=x onerror="document.title=1"> hi'
PHONE = {"width": 360, "height": 640}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def enter(browser, url):
    """Consent and start, on a phone's screen and by keyboard."""
    page = browser.new_page(viewport=PHONE)
    page.goto(url)
    expect(page.get_by_text("It is <i>stored</i>.")).to_be_visible()
    press(page, "Tab", "Space", "Tab", "Enter")
    expect(page.get_by_text("Ready when you are")).to_be_focused()
    press(page, "Tab", "Enter")
    return page


def say(page, text):
    page.bring_to_front()  # in Firefox, only one window has the focus
    expect(page.locator("#send")).to_be_enabled()
    expect(page.locator("#draft")).to_be_focused()
    page.keyboard.type(text)
    press(page, "Enter", "Enter")
    expect(page.locator("#draft")).to_have_value("")


def test_a_study_by_keyboard_through_a_reload_and_an_outage(browser, serve, endpoint, tmp_path):
    crowd, slow = {"completion_code": "C0DE"}, {"min_reply_seconds": 0.5}
    server = serve(write_study(tmp_path, [remote(endpoint, "a")], crowd=crowd, protocol=slow))
    page = enter(browser, f"{server.url}?PROLIFIC_PID=007")
    say(page, MARKUP)
    expect(page.locator("#typing")).to_be_visible()
    page.keyboard.type("half a thought")
    page.reload()
    expect(page.locator("#messages li")).to_have_text(
        [f"You: {MARKUP}", "Partner: QUALITY 2 , <b>i ' m</b> sure"]
    )
    expect(page.locator("#exchanges")).to_have_text("1 of 2 exchanges")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    port = server.kill()
    press(page, "Enter")
    expect(page.locator("#offline")).to_be_visible()
    server = serve(tmp_path, port)
    expect(page.locator("#messages li")).to_have_count(4)
    expect(page.locator("#offline")).to_be_hidden()
    press(page, "Tab", "Tab", "Enter")
    expect(page.get_by_text("How was it?")).to_be_focused()
    press(page, "Tab", "ArrowRight", "ArrowRight", "Tab", "ArrowLeft", "Tab", "ArrowRight")
    page.reload()
    page.get_by_role("button", name="Submit the rating").dblclick()
    page.get_by_role("button", name="Finish").press("Enter")
    expect(page.locator("#code")).to_have_text("C0DE")
    (rated,) = transcripts_of(tmp_path)
    assert (rated["annotator"], rated["score"]) == ("007", 3)
    assert [turn["text"] for turn in rated["turns"][::2]] == [MARKUP, "half a thought"]
    assert [(turn["good"], turn["bad"]) for turn in rated["turns"][1::2]] == [(1, 0), (0, 1)]
    page.goto(server.owner)
    page.get_by_text("a with 007: rated 3").click()
    expect(page.get_by_text(MARKUP)).to_be_visible()


def test_two_people_chat_and_rate_and_then_one_leaves(browser, serve, tmp_path):
    server = serve(write_study(tmp_path, [{"name": "people", "kind": "human"}]))
    first = enter(browser, f"{server.url}?workerId=ann")
    expect(first.get_by_text("Finding you a partner")).to_be_visible()
    pages = [first, enter(browser, f"{server.url}?workerId=bob")]
    for page in pages:
        expect(page.locator("#chat")).to_be_visible()
    pages.sort(key=lambda page: page.locator("#send").is_disabled())
    for position in range(4):
        say(pages[position % 2], f"MESSAGE {position} !")
    expect(pages[0].locator("#messages li").last).to_have_text("Partner: MESSAGE 3 !")
    pages[0].get_by_role("button", name="End and rate").click()
    for page, score in zip(pages, ["4 (excellent)", "1 (bad)"], strict=True):
        page.get_by_label(score).check()
        page.get_by_role("button", name="Submit the rating").click()
        page.get_by_role("button", name="Start a conversation").click()
    pages[0].on("dialog", lambda dialog: dialog.accept())
    pages[0].get_by_role("button", name="Leave").click()
    expect(pages[1].get_by_text("Your partner has left")).to_be_visible()
    found = transcripts_of(tmp_path)
    assert [transcript["score"] for transcript in found[:2]] == [4, 1]
    assert {transcript["status"] for transcript in found[2:]} == {"abandoned", "cut short"}


def test_whoever_leaves_is_asked_for_a_score(browser, serve, endpoint, tmp_path):
    page = enter(browser, serve(write_study(tmp_path, [remote(endpoint, "a")])).url)
    page.on("dialog", lambda dialog: dialog.accept())

    def leave_after_a_reply():
        say(page, "hi")
        expect(page.locator("#messages li")).to_have_count(2)
        page.get_by_role("button", name="Leave", exact=True).click()
        expect(page.get_by_text("Before you go")).to_be_focused()

    leave_after_a_reply()
    page.reload()
    page.get_by_label("1 (bad)").check()
    assert page.locator("main").evaluate("main => main.scrollWidth") <= PHONE["width"]
    page.get_by_role("button", name="Submit the rating").click()
    expect(page.locator("#notice")).to_contain_text("saved. The conversation was too short")
    expect(page.locator("#rated")).to_have_text("0 of 1 rated")
    page.get_by_role("button", name="Start a conversation").click()
    leave_after_a_reply()
    page.get_by_role("button", name="Leave without rating").click()
    expect(page.locator("#notice")).to_contain_text("It does not count")
    found = [(one["status"], one["score"], one["end_reason"]) for one in transcripts_of(tmp_path)]
    assert found == [("rated", 1, "left"), ("abandoned", None, "left")]
