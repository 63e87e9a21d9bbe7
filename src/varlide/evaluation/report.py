"""An evaluation as text, CSV, JSON and one self-contained HTML page."""

import base64
import csv
import io
import json
from collections.abc import Iterable
from html import escape
from pathlib import Path

from varlide.evaluation.scoring import Evaluation, Row
from varlide.media.atomic import atomic_path

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>varlide evaluation</title>
<style>
body { margin: 1.5rem; background: #16181c; color: #e4e6ea; font: 15px/1.45 system-ui, sans-serif; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem 1.2rem .2rem 0; text-align: left; vertical-align: top; }
th, figcaption, p { color: #a3a9b4; font-weight: normal; }
h3 { margin: 1.8rem 0 0; overflow-wrap: anywhere; }
h3 + p { margin: 0 0 .4rem; }
.views { display: flex; gap: .5rem; overflow-x: auto; }
figure { flex: 0 1 auto; min-width: 0; margin: 0; }
img { display: block; max-width: 100%; }
#large:checked ~ section figure { flex: none; }
</style>
<h1>varlide evaluation</h1>
"""


def as_text(evaluation: Evaluation) -> str:
    protocol = [f"  {name:<16}{text}" for name, text in evaluation.protocol.items()]
    figures = [f"  {name:<16}{value:.4f}" for name, value in evaluation.summary.items()]
    return "\n".join(["Protocol", *protocol, "Results", *figures])


def as_json(evaluation: Evaluation) -> str:
    pictures = [{"name": row.name, **row.figures} for row in evaluation.rows]
    return json.dumps(
        {"protocol": evaluation.protocol, "summary": evaluation.summary, "pictures": pictures}, indent=1
    )


def as_csv(evaluation: Evaluation) -> str:
    file = io.StringIO()
    table = csv.writer(file)
    table.writerow(["name", *evaluation.rows[0].figures])
    for row in evaluation.rows:
        # A spreadsheet would run a name that begins like a formula. With ./ it is still the same path.
        name = row.name if row.name[0].isalnum() else f"./{row.name}"
        table.writerow([name, *row.figures.values()])
    return file.getvalue()


def as_html(evaluation: Evaluation) -> str:
    rows, summary = evaluation.rows, evaluation.summary
    shown = [row for row in rows if row.previews]
    return "\n".join(
        [
            _HEAD,
            _table(summary, [_rounded(summary)]),
            "<h2>Protocol</h2>",
            _table((), evaluation.protocol.items()),
            f"<h2>Worst first: {len(shown)} of {len(rows)} pictures</h2>",
            '<input type="checkbox" id="large"> <label for="large">Large views</label>',
            *map(_section, shown),
            "<h2>Every picture</h2>",
            _table(["name", *rows[0].figures], ([row.name, *_rounded(row.figures)] for row in rows)),
        ]
    )


def write_reports(evaluation: Evaluation, folder: Path) -> None:
    for name, render in (("scores.csv", as_csv), ("scores.json", as_json), ("report.html", as_html)):
        with atomic_path(folder / name) as partial:
            partial.write_bytes(render(evaluation).encode(errors="backslashreplace"))


def _rounded(figures: dict[str, float]) -> list[str]:
    return [f"{value:.3f}" for value in figures.values()]


def _table(heads: Iterable[str], lines: Iterable[Iterable[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    return "<table>" + line("th", heads) + "".join(line("td", cells) for cells in lines) + "</table>"


def _section(row: Row) -> str:
    figures = " · ".join(map(" ".join, zip(row.figures, _rounded(row.figures), strict=True)))
    views = "".join(
        f'<figure><img alt="{role}" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
        f"<figcaption>{role}</figcaption></figure>"
        for role, jpeg in row.previews.items()
    )
    return f'<section><h3>{escape(row.name)}</h3><p>{figures}</p><div class="views">{views}</div></section>'
