import asyncio
import threading
import time
from email.utils import formatdate

import pytest
from pydantic import ValidationError

from jaxdial.conversation.dialogues import Context
from jaxdial.replies.reply_sets import Item
from jaxdial.study.chat.bots import next_turn
from jaxdial.support.errors import JaxdialError
from jaxdial.systems.asking import Asker
from jaxdial.systems.config import read_pinned
from jaxdial.systems.endpoint import EndpointSystem
from jaxdial.systems.system import HopelessError, ReplyFailedError
from tests.systems.mock_endpoint import MockEndpoint, Response, completion

KEY = "sk-proj-made0up1key2for3tests"


def chat(**contents):
    """`chat(user="a", user2="b")` is two messages of the user."""
    return [{"role": role.rstrip("2"), "content": text} for role, text in contents.items()]


def ask(endpoint, messages=None, **settings):
    system = EndpointSystem(endpoint.system(**settings).for_items())
    if messages:
        return asyncio.run(system.complete(messages))
    return asyncio.run(Asker(system).ask(Item("", Context(["Hi"], []))))


def failure(endpoint, messages=None, **settings):
    with pytest.raises(ReplyFailedError) as caught:
        ask(endpoint, messages, **settings)
    return str(caught.value)


def ask_together(table, count):
    async def all_of_them():
        asker = Asker(EndpointSystem(table.for_items()))
        items = [Item("", Context([str(n)], [])) for n in range(count)]
        return await asyncio.gather(*map(asker.ask, items))

    return asyncio.run(all_of_them())


def test_messages_go_as_they_are_with_the_systems_options(endpoint):
    messages = chat(system="Be brief.", assistant="Hi", user="a", user2="é")
    client = EndpointSystem(endpoint.system(base_url=f"{endpoint.url}/", options={"seed": 1}))
    assert asyncio.run(client.complete(messages, {"seed": 2, "n": 1})).text == "Hello."
    (request,) = endpoint.requests
    assert request.path == "/v1/chat/completions"
    assert request.body == {"model": "mock", "messages": messages, "seed": 1, "n": 1}


def test_a_bot_neither_shows_its_thoughts_nor_sends_them_back(endpoint):
    endpoint.script += ["<think>secret</think>Hi", "ok", "long" * 5001]
    bot = Asker(EndpointSystem(endpoint.system(prompt="Chat.")))
    reply = asyncio.run(next_turn(bot, [], ["I ski."]))
    assert (reply.text, reply.reasoning) == ("Hi", "secret")
    asyncio.run(next_turn(bot, [reply.text, "Hey"], ["I ski."]))
    sent = chat(system="Chat.\nI ski.", user="Hi.", assistant="Hi", user2="Hey")
    assert endpoint.requests[1].messages == sent
    with pytest.raises(ReplyFailedError, match="20,000 characters"):
        asyncio.run(next_turn(bot, ["Hey"], []))


def test_only_the_variables_that_a_system_names_are_sent(endpoint, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"private-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: private")
    with MockEndpoint() as other:
        for name in ("OPENAI_BASE_URL", "http_proxy", "all_proxy"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        ask(endpoint)
        ask(endpoint, api_key_env="OPENAI_API_KEY", headers_env={"X-Org": "OPENAI_ORG_ID"})
    unasked, asked = endpoint.requests
    assert ("private" in str(unasked), other.requests) == (False, [])
    sent = {name: value for name, value in asked.headers.items() if "private" in value}
    assert sent == {"authorization": "Bearer private-API_KEY", "x-org": "private-ORG_ID"}


def test_a_redirect_is_followed_only_on_the_same_server(endpoint):
    with MockEndpoint() as other:
        endpoint.script += [Response(status=307, headers={"Location": "/v2"}), "Moved."]
        assert ask(endpoint).text == "Moved."
        endpoint.script += [Response(status=307, headers={"Location": other.url})]
        assert f"redirects to {other.url.removesuffix('/v1')}" in failure(endpoint)
    assert other.requests == []


@pytest.mark.parametrize("quote", [KEY, f"'{KEY}'.", "sk-pr****ests", KEY[9:20], "x " * 190 + KEY])
@pytest.mark.parametrize("status", [200, 401])
def test_a_cause_never_holds_the_key(endpoint, monkeypatch, quote, status):
    monkeypatch.setenv("KEY", KEY)
    endpoint.script += [Response({"error": {"message": f"Bad key: {quote}"}}, status)]
    cause = failure(endpoint, api_key_env="KEY")
    assert "Bad key" in cause
    assert not any(KEY[start : start + 4] in cause for start in range(len(KEY) - 3))


@pytest.mark.parametrize("value", ["", "“made-up”", "made\nup"])
def test_an_unusable_key_is_refused_at_once(endpoint, monkeypatch, value):
    monkeypatch.setenv("KEY", value)
    with pytest.raises(JaxdialError, match="api_key_env") as caught:
        EndpointSystem(endpoint.system(api_key_env="KEY"))
    assert "made" not in str(caught.value)


@pytest.mark.parametrize("address", ["http://127.0.0.1:port/v1", "http://[::1/v1", "http:///v1"])
def test_a_mistyped_address_is_refused_with_the_settings(endpoint, address):
    with pytest.raises(ValidationError, match="base_url"):
        endpoint.system(base_url=address)


@pytest.mark.parametrize("path", ["", "/", "/chat/completions"])
def test_azures_address_and_header_are_sent_as_they_are(endpoint, monkeypatch, path):
    monkeypatch.setenv("KEY", KEY)
    address = f"{endpoint.url}{path}?api-version=2024-10-21"
    ask(endpoint, base_url=address, headers_env={"api-key": "KEY"})
    (request,) = endpoint.requests
    assert request.path == "/v1/chat/completions?api-version=2024-10-21"
    assert (request.headers["api-key"], request.headers.get("authorization")) == (KEY, None)
    with pytest.raises(ValidationError, match="no query but"):
        endpoint.system(base_url=f"{address}&key=secret")


@pytest.mark.parametrize(
    ("status", "error", "used_up"),
    [
        (429, {"message": "No.", "code": "insufficient_quota"}, True),
        (429, {"message": "You exceeded your current quota, please check your plan."}, True),
        (429, {"message": "You exceeded your current quota. Please retry in 5s."}, False),
        (429, {"message": "Over the rate limit. See the page on a quota increase."}, False),
        (400, {"message": "Your credit balance is too low."}, True),
        (402, {"message": "Pay."}, True),
    ],
)
def test_a_quota_that_is_used_up_is_not_taken_for_a_rate(endpoint, status, error, used_up):
    endpoint.script += [Response({"error": error}, status)]
    with pytest.raises(ReplyFailedError) as caught:
        ask(endpoint, retries=2 if used_up else 0)
    assert isinstance(caught.value, HopelessError) == used_up
    assert ("requests_per_minute" in str(caught.value)) != used_up


def test_a_prompt_that_the_server_has_cut_is_noticed(endpoint, caplog):
    for text, counted in [("word " * 3000, 3010), ("字" * 3000, 1900), ("word " * 3000, 2048)]:
        assert not caplog.records
        endpoint.script += [completion("Hi") | {"usage": {"prompt_tokens": counted}}]
        ask(endpoint, chat(user=text))
    assert "2,048 tokens in a prompt of 3,000 words" in caplog.text


def test_the_timeout_is_a_deadline_for_a_trickling_server(endpoint):
    endpoint.answer = lambda request: Response(completion("word " * 200), trickle=0.01)
    assert failure(endpoint, timeout_seconds=0.2) == "no reply within timeout_seconds (0.2 s)"
    assert len(endpoint.requests) <= 1


def test_passing_failures_are_retried_and_lasting_ones_are_not(endpoint):
    in_a_200 = Response({"error": {"code": 502}}, headers={"Retry-After": "0.01"})
    endpoint.script += [429, 503, in_a_200, "At last.", 500, 500, 404]
    assert ask(endpoint, retries=3).text == "At last."
    assert failure(endpoint, retries=1).startswith("HTTP 500")
    assert "/v1" in failure(endpoint)
    assert len(endpoint.requests) == 7


def test_a_broken_connection_is_retried_and_named(endpoint):
    cut = Response(b"{", headers={"Content-Length": 100})
    endpoint.script += [cut, "Whole.", cut]
    assert ask(endpoint).text == "Whole."
    assert f"the connection to {endpoint.url}" in failure(endpoint, retries=0)


@pytest.mark.parametrize("wait", ["3600", formatdate(2**32, usegmt=True)])
def test_a_wait_beyond_the_deadline_is_not_begun(endpoint, wait):
    endpoint.script += [Response(b"Slow down", 429, {"Retry-After": wait})]
    assert failure(endpoint).startswith("HTTP 429: Slow down")


def test_an_endless_response_is_refused(endpoint):
    endpoint.script += [b" " * 33 * 2**20]
    assert "over 32 MiB" in failure(endpoint)


def test_so_many_requests_are_under_way_and_no_more(endpoint):
    together, under_way, seen = threading.Barrier(3, timeout=30), [], []

    def answer(request):
        under_way.append(request)
        together.wait()
        time.sleep(0.02)
        seen.append(len(under_way))
        under_way.remove(request)
        return request.messages[0]["content"]

    endpoint.answer = answer
    replies = ask_together(endpoint.system(concurrency=3), 9)
    assert ([reply.text for reply in replies], max(seen)) == (list("012345678"), 3)


def test_retries_keep_to_the_rate_too(endpoint):
    endpoint.script += [429, 429]
    began = time.monotonic()
    ask_together(endpoint.system(requests_per_minute=1200), 4)
    times = sorted(request.time - began for request in endpoint.requests)
    assert [seconds >= 0.049 * n for n, seconds in enumerate(times)] == [True] * 6


def strict(request):
    """As Gemma 2's chat template is."""
    roles = [message["role"] for message in request.messages]
    if roles != (["user", "assistant"] * 5)[: len(roles)]:
        return Response({"message": "Conversation roles must alternate"}, 400)
    return "Fine."


def test_a_server_that_is_strict_about_roles_gets_a_setting_that_cures_it(endpoint):
    endpoint.answer = strict
    instructed, opened = chat(system="Chat.", user="a"), chat(assistant="Hi", user="a", user2="b")
    assert 'system_role = "user"' in failure(endpoint, instructed)
    ask(endpoint, instructed, system_role="user")
    assert endpoint.requests[-1].messages == chat(user="Chat.\n\na")
    assert "alternate_roles = true" in failure(endpoint, opened)
    ask(endpoint, opened, alternate_roles=True)
    assert endpoint.requests[-1].messages == chat(user="Hi.", assistant="Hi", user2="a\n\nb")


def test_what_changes_the_prompt_is_pinned_and_limits_are_not(endpoint):
    def pinned(**settings):
        return read_pinned(EndpointSystem(endpoint.system(prompt="Chat.", **settings)).settings)

    released = {"kind": "endpoint", "base_url": endpoint.url, "model": "mock", "prompt": "Chat."}
    assert read_pinned(released | {"options": {}}) == pinned(concurrency=2, requests_per_minute=9)
    assert pinned(system_role="user") != pinned() != pinned(alternate_roles=True)
