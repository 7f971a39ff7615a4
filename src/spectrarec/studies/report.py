"""Results as one HTML page that needs no network and runs no script."""

import base64
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from spectrarec.studies.charts import charts


def render(results: Mapping[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("spectrarec.studies", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["figure"] = _figure
    pictures = [(caption, base64.b64encode(svg).decode()) for caption, svg in charts(results)]
    return environment.get_template("report.html.jinja").render(**results, pictures=pictures)


def _figure(value: float | None, form: str = ".4f") -> str:
    return "\N{EN DASH}" if value is None else format(value, form)
