"""The benchmark's chart, as SVG: a small panel of bars for each measure."""

from html import escape

from report import MEASURES, Measure
from results import NAMES, Results

WIDTH, HEIGHT, MARGIN = 420, 132, 16
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 96, 220, 21
COLOURS = {"settled": "#0969da", "kafka-streams": "#6e7781", "flink": "#6e7781", "floor": "#d0d7de"}


def panel(results: Results, measure: Measure, scale: float) -> list[str]:
    figures = {engine: value for engine in NAMES if (value := measure.figure(results, engine, scale))}
    if not figures:
        return []
    better = "more" if measure.unit == "patches/s" else "less"
    shapes = [
        f'<text y="14"><tspan font-weight="600">{escape(measure.title)}</tspan>'
        f'<tspan dx="6" fill="#57606a" font-size="11">{better} is better</tspan></text>'
    ]
    for row, (engine, value) in enumerate(figures.items()):
        top, length = 26 + row * ROW_HEIGHT, max(1, BAR_WIDTH * value / max(figures.values()))
        shapes += [
            f'<text y="{top + 12}">{NAMES[engine]}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1f}" height="15" fill="{COLOURS[engine]}"/>',
            f'<text x="{LABEL_WIDTH + length + 6:.1f}" y="{top + 12}">{measure.show(value)}</text>',
        ]
    return shapes


def svg(results: Results, scale: float) -> str:
    panels = [shapes for measure in MEASURES if (shapes := panel(results, measure, scale))]
    width, height = 2 * WIDTH + MARGIN, (len(panels) + 1) // 2 * HEIGHT + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">',
        "<title>Settled, Kafka Streams and Flink on the same job</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for index, shapes in enumerate(panels):
        left, top = MARGIN + index % 2 * WIDTH, MARGIN + index // 2 * HEIGHT
        lines += [f'<g transform="translate({left} {top})">', *shapes, "</g>"]
    return "\n".join([*lines, "</svg>", ""])
