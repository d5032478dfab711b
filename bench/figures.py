"""What a scenario finds, and what it should have found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    bound: float
    at_least: bool
    of_ratio: bool  # The bound is a multiple of the figure's base or, if it has none, of the peer's figure.


def at_least(bound: float, of_ratio: bool = False) -> Target:
    return Target(bound, True, of_ratio)


def at_most(bound: float, of_ratio: bool = False) -> Target:
    return Target(bound, False, of_ratio)


@dataclass(frozen=True)
class Figure:
    """A row of the table. A value in words misses any target."""

    title: str
    value: float | str
    target: Target | None = None
    base: float | None = None  # the same measure of the same broker, in the easier case
