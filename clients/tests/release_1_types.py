"""Holds release 1's types, and fails under mypy if a program that was written against them would. It is not run."""

from typing import Any, Literal, assert_type

from stepwell_client import Client, Failure, NewRun, Receipt, Run, Status, Wait

ReleasedStatus = Literal["pending", "running", "waiting", "paused", "blocked", "completed", "failed", "cancelled"]


def replies_are_read_as_before(status: Status, run: Run, failure: Failure, wait: Wait, receipt: Receipt) -> None:
    assert_type(status, ReleasedStatus)
    assert_type((run["id"], run["handler"], run["created_at"]), tuple[str, str, str])
    assert_type((run["version"], run["last_seq"]), tuple[int, int])
    assert_type(run["status"], ReleasedStatus)
    assert_type((run["input"], run["output"]), tuple[Any, Any])
    assert_type(run["error"], Failure | None)
    assert_type(run["waiting_on"], list[Wait])
    assert_type((run["usage"], run["budget"]), tuple[dict[str, float], dict[str, float]])
    assert_type(run["labels"], dict[str, str])
    assert_type((run["message"], run["parent"], run["ended_at"]), tuple[str | None, str | None, str | None])
    assert_type((failure["code"], failure["message"], failure["retryable"]), tuple[str, str, bool])
    assert_type((failure["details"], failure["stack"]), tuple[Any, str])
    assert_type((wait["operation"], wait["kind"], wait["name"]), tuple[int, str, str])
    assert_type((wait["type"], wait["deadline"]), tuple[str | None, str | None])
    assert_type(wait["prompt"], Any)
    assert_type((receipt["id"], receipt["accepted"]), tuple[str, bool])


def a_new_run_is_read_as_before(new: NewRun) -> None:
    assert_type((new["handler"], new["input"], new["concurrency_key"]), tuple[str, Any, str])
    assert_type((new["version"], new["concurrency_limit"]), tuple[int, int])
    assert_type((new["labels"], new["budget"]), tuple[dict[str, str], dict[str, float]])
    assert_type(new["on_busy"], Literal["queue", "reject"])


def mocks_need_no_new_field() -> tuple[Run, Receipt, NewRun]:
    run = Run(
        id="a",
        handler="order",
        version=1,
        status="waiting",
        input=None,
        output=None,
        error=Failure(code="late", message="too late", retryable=False),
        waiting_on=[Wait(operation=1, kind="any text", name="approval")],
        usage={},
        budget={},
        labels={},
        message=None,
        parent=None,
        last_seq=1,
        created_at="2026-01-01T00:00:00Z",
        ended_at=None,
    )
    return run, Receipt(id="a", accepted=True), NewRun(handler="order")


def options_are_passed_as_before(client: Client, new: NewRun) -> None:
    client.start("order")
    client.start("order", id="a", version=1, labels={}, budget={}, concurrency_key="k", concurrency_limit=2)
    client.start("order", on_busy="reject")
    client.start(**new)
    client.send("a", "approval", start=new)
