"""Filling in a report's template. Whatever a shop's data holds is escaped."""

from datetime import date
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render_page(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("spectrarec.studies", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"figure": _figure, "day": _day}
    return environment.get_template(template).render(**values)


def _figure(value: float | None, form: str = ".4f") -> str:
    return "\N{EN DASH}" if value is None else format(value, form)


def _day(text: str, form: str = "%b") -> str:
    """Like 5 Jan, from 2026-01-05."""
    day = date.fromisoformat(text)
    return f"{day.day} {day.strftime(form)}"
