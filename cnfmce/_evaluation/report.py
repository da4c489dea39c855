"""The HTML report: one file with no script, which loads nothing."""

import codecs
from html import escape
from importlib.resources import files

import numpy as np

from cnfmce._base.strings import Integers, Strings
from cnfmce._base.text import printable
from cnfmce._evaluation.baselines import Baseline
from cnfmce._evaluation.charts import Points, bar_chart, legend, line_chart
from cnfmce._evaluation.measuring import cuts_by_encoder
from cnfmce._evaluation.metrics import Evaluation, Text

_LONGEST_CHARTED = 32


def html_report(evaluation: Evaluation) -> str:
    baselines, texts = evaluation.baselines, evaluation.texts
    title = escape(printable(baselines[0].name))
    short = [text.name.rstrip("/").rpartition("/")[2] for text in texts]
    names = short if len(set(short)) == len(texts) else [text.name for text in texts]
    compression = {
        printable(name): [
            text.measurement.bytes / max(_own_uses(text, baseline).sum(), 1)
            for baseline in baselines
        ]
        for name, text in zip(names, texts, strict=True)
    }
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}: evaluation</title>
<style>{(files("cnfmce._evaluation") / "report.css").read_text()}</style></head><body>
<h1>{title}</h1>
<p class="note">Charts and passages show each tokenizer under its own encoder.
Fewer tokens do not prove a better language model.</p>
{legend([printable(baseline.name) for baseline in baselines])}
{bar_chart("Bytes per token (higher is better)", compression)}
{"".join(_section(evaluation, text) for text in texts)}
</body></html>
"""


def _own_uses(text: Text, baseline: Baseline) -> Integers:
    return text.measurement.scores[baseline.name, baseline.encoders[0]].uses


def _section(evaluation: Evaluation, text: Text) -> str:
    baselines = evaluation.baselines
    headings, *rows = evaluation.table_of(text)
    body = "".join(_row("td", row) for row in rows)
    lengths = [_lengths(baseline, _own_uses(text, baseline)) for baseline in baselines]
    ranks = [_ranks(_own_uses(text, baseline)) for baseline in baselines]
    axes = (f"bytes (the last is {_LONGEST_CHARTED} or more)", "% of tokens")
    return f"""<h2>{escape(text.title)}</h2>
<div class="scroll"><table><thead>{_row("th", headings)}</thead><tbody>{body}</tbody></table></div>
<div class="side">{line_chart("Token lengths", axes, lengths, log=False)}
{line_chart("Rank against frequency", ("rank", "uses"), ranks, log=True)}</div>
<div class="side">{"".join(_passage(baseline, text.passage) for baseline in baselines)}</div>
"""


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _lengths(baseline: Baseline, uses: Integers) -> Points:
    lengths = np.minimum(baseline.tokens.lengths, _LONGEST_CHARTED)
    shares = 100 * np.bincount(lengths, uses, _LONGEST_CHARTED + 1) / max(uses.sum(), 1)
    return list(enumerate(shares.tolist()))[1:]


def _ranks(uses: Integers) -> Points:
    falling = np.sort(uses[uses > 0])[::-1]
    ranks = np.unique(np.geomspace(1, max(len(falling), 1), 120).astype(int))[: len(falling)]
    return [(rank, falling[rank - 1]) for rank in ranks.tolist()]


def _passage(baseline: Baseline, passage: str) -> str:
    """A character that is split among tokens takes the colour of the last of them."""
    ids = cuts_by_encoder(baseline, Strings.of([passage.encode()]))[baseline.encoders[0]].ids
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    spans = []
    for token in ids.tolist():
        lines = decoder.decode(baseline.tokens[token]).split("\n")
        shown = "↵\n".join(map(printable, lines))
        spans.append(f'<span title="{token}">{escape(shown)}</span>')
    heading = escape(f"{printable(baseline.name)}: {len(ids)} tokens")
    return f'<div><h3>{heading}</h3><p class="passage" dir="auto">{"".join(spans)}</p></div>'
