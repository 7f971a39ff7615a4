"""Results as one HTML page that needs no network and runs no script."""

import base64
from collections.abc import Mapping
from typing import Any

from spectrarec.studies.charts import charts
from spectrarec.studies.pages import render_page


def render(results: Mapping[str, Any]) -> str:
    pictures = [(caption, base64.b64encode(svg).decode()) for caption, svg in charts(results)]
    return render_page("report.html.jinja", **results, pictures=pictures)
