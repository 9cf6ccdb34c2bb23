"""What a user's unit tests do, beside a new project's handler."""

import asyncio
from unittest.mock import create_autospec, patch

import pytest
from handler import Input, main

import stepwell
from stepwell import Attempt, Context, attempt, http


def key_of_charge():
    return f"charge-{attempt().key}"


def test_a_body_takes_a_made_up_attempt():
    with patch(f"{__name__}.attempt", return_value=Attempt(number=1, key="k")):
        assert key_of_charge() == "charge-k"


def test_the_handler_takes_a_mock_of_its_context():
    ctx = create_autospec(Context, instance=True)
    ctx.step.side_effect = lambda name, body, *arguments, **options: f"{name} {arguments}"
    assert asyncio.run(main(ctx, Input("Ada"))) == "greet ('Ada',)"
    ctx.sleep.assert_awaited_once_with("pause", 0.1)


@pytest.mark.parametrize(
    "call",
    [
        stepwell.attempt,
        Context().info,
        lambda: asyncio.run(main(Context(), None)),
        lambda: asyncio.run(http.get("http://127.0.0.1/")),
    ],
)
def test_a_call_to_the_host_names_its_remedy(call):
    with pytest.raises(RuntimeError, match="needs a Stepwell host.*`stepwell test` or `stepwell run`"):
        call()
