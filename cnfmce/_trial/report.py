"""The HTML report of a trial."""

from typing import Any

from markupsafe import Markup

from cnfmce._evaluation.report.charts import COLOURS, line_chart
from cnfmce._evaluation.report.page import render
from cnfmce._trial.results import by_heldout, label, table_of
from cnfmce._trial.sizes import MODEL_SIZES


def html_report(rows: list[dict[str, Any]], model_size: str) -> str:
    sections = [
        {
            "title": title,
            "table": table_of(group),
            "against_bytes": _curves(group, "training_bytes", "bytes of training text"),
            "against_compute": _curves(group, "training_flops", "FLOPs of training"),
        }
        for title, group in by_heldout(rows).items()
    ]
    return render(
        "cnfmce._trial",
        names=list(dict.fromkeys(map(label, rows))),
        colours=COLOURS,
        size=MODEL_SIZES[model_size],
        seeds=len(rows[0]["by_seed"]),
        sections=sections,
    )


def _curves(rows: list[dict[str, Any]], figure: str, x_label: str) -> Markup:
    lines = [[(point[figure], point["bits_per_byte"]) for point in row["curve"]] for row in rows]
    return line_chart(x_label, "bits per byte", lines)
