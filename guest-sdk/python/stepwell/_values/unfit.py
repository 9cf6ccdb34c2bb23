from typing import NamedTuple, Self


class Reason(NamedTuple):
    problem: str
    path: str = ""
    is_about_key: bool = False


class Unfit(Exception):
    """A value is not of the type that was asked for.

    Its path is put together as it passes through the containers, so that a value which fits pays nothing for it.
    """

    def __init__(self, *reasons: Reason) -> None:
        self.reasons = reasons
        self.root = "the value"

    def within(self, step: str) -> Self:
        self.reasons = tuple(reason._replace(path=step + reason.path) for reason in self.reasons)
        return self

    def __str__(self) -> str:
        return "; and ".join(
            f"{'a key of ' if is_about_key else ''}{self.root}{path} {problem}"
            for problem, path, is_about_key in self.reasons
        )


def is_no(kind: type, why: object) -> Unfit:
    return Unfit(Reason(f"is no {kind.__name__}: {why}"))


def mismatch(kind: type, value: object) -> Unfit:
    return is_no(kind, f"it is {value!r:.100}")
