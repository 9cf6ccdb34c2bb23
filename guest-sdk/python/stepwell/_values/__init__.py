"""The parts of `_json`, which turns values into JSON and back.

A value is written by its own class, and read by an annotation. The *basic* types are those of release 1: JSON's own,
dataclasses, enums, dates and times, `Decimal`, `UUID` and pydantic 1's models. All others are *extended*.
"""
