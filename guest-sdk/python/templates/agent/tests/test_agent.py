"""`pytest` runs these on the real engine, in virtual time."""

from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from stepwell.testing import Host, with_host

# These tests use the canned model, also once handler.toml names a real one.
CONFIG = {"model": ""}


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
def test_the_page_s_question_is_answered_in_its_chat(host: Host) -> None:
    def post(**fields: str) -> Any:
        return host.webhook(body=urlencode({"key": "0123456789abcdef0123456789abcdef", **fields})).json

    post(question="Will it rain in Oslo?")
    host.skip(timedelta(minutes=1))
    assert post()["state"]["model-1"]["answer"] == "It is sunny in Oslo."
