"""`pytest` runs these on the real engine, in virtual time."""

from datetime import timedelta
from hashlib import sha256
from typing import Any
from urllib.parse import urlencode

from stepwell import Failure
from stepwell.testing import Host, with_host

# These tests use the canned model, also once handler.toml names a real one.
CONFIG = {"model": ""}
KEY = "0123456789abcdef0123456789abcdef"
QUESTION = {"id": "1" * 32, "question": "Will it rain in Oslo?"}


def post(host: Host, **fields: str) -> Any:
    """Sends what the page sends, and gives the chat time to answer."""
    reply = host.webhook(body=urlencode({"key": KEY, **fields}))
    host.skip(timedelta(minutes=1))
    return reply.json


@with_host(config=CONFIG, crashes=True)
def test_a_trip_is_booked_once_it_is_approved_wherever_the_host_crashes(host: Host) -> None:
    run = host.start("Book a trip to Rome")
    host.skip(timedelta(days=2))
    (approval,) = run.waits()
    assert approval.prompt == "Book a trip to Rome?"
    assert approval.type is not None
    run.send(approval.type, True)
    assert run.output() == "Your trip to Rome is booked."


@with_host(config=CONFIG)
def test_the_answer_has_the_tool_s_result_and_is_streamed(host: Host) -> None:
    host.stub_step("forecast", lambda attempt: "It is snowing.")
    run = host.start("Will it rain in Oslo?")
    assert run.output() == "It is snowing."
    assert run.chunks() == ["It", " is", " snowing."]


@with_host(config=CONFIG)
def test_the_page_s_question_is_answered_once_even_if_it_is_sent_twice(host: Host) -> None:
    post(host, **QUESTION)
    post(host, **QUESTION)
    state = post(host)["state"]
    assert list(state) == ["model-1"]
    assert state["model-1"]["answer"] == "It is sunny in Oslo."


def turn_after_a_mistake(host: Host, code: str) -> Any:
    def fail(attempt: object) -> None:
        raise Failure(code, "a mistake")

    host.stub_step("forecast", fail)
    post(host, **QUESTION)
    chat = host.run(f"chat-{sha256(KEY.encode()).hexdigest()}")
    assert chat.status() == "blocked"

    host.stub_step("forecast", lambda attempt: "It is snowing.")
    chat.resume()
    host.skip(timedelta(minutes=1))
    return chat.state()["model-1"]


@with_host(config=CONFIG)
def test_a_bug_blocks_the_chat_and_a_resume_finishes_the_turn(host: Host) -> None:
    assert turn_after_a_mistake(host, "invalid-option")["answer"] == "It is snowing."


@with_host(config=CONFIG)
def test_a_wrong_setting_blocks_the_chat_and_a_resume_gives_up_the_turn(host: Host) -> None:
    assert turn_after_a_mistake(host, "http-denied")["error"] == "The agent could not answer (http-denied)."
