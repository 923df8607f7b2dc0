"""The report's charts, drawn by Plotly."""

from collections.abc import Sequence
from html import escape
from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb, qualitative

from altcg_core.lists.geo import EARTH_KM

MOST_DRAWN = 6
_GREY = "#8a8f98"
_LONGEST_LABEL = 16
_PIN_GAP = 0.24  # Of the distance to the farthest listing: a pin's width on the narrowest screen.


class Charts:
    """`ranked` runs from the best system down. The first few and the reference are drawn, and a click adds others."""

    def __init__(self, ranked: Sequence[str], reference: str) -> None:
        self._drawn = {*ranked[: MOST_DRAWN - 1], reference}
        self._ranked = sorted(ranked, key=lambda name: name not in self._drawn)  # A long legend scrolls.
        self._colours = dict(zip(ranked, cycle(qualitative.D3[:7] + qualitative.Dark24))) | {reference: "#444444"}

    def curves(self, table: pd.DataFrame, x: str, x_title: str, y_title: str) -> go.Figure:
        """A line for each system, with its interval as a band."""
        figure = (
            _figure(x_title, y_title).update_yaxes(tickformat=".0%", rangemode="tozero").update_xaxes(type="category")
        )
        for name, rows in self._by_system(table):
            shared, tint = self._style(name), "rgba({}, {}, {}, 0.15)".format(*hex_to_rgb(self._colours[name]))
            edge = {
                "x": [*rows[x], *rows[x][::-1]],
                "y": [*rows.high.fillna(rows.value), *rows.low.fillna(rows.value)[::-1]],
                "mode": "none",
            }
            figure.add_scatter(**edge, fill="toself", fillcolor=tint, hoverinfo="skip", showlegend=False, **shared)
            figure.add_scatter(
                x=list(rows[x]), y=list(rows.value), line_color=self._colours[name], yhoverformat=".1%", **shared
            )
        return figure

    def segments(self, table: pd.DataFrame, measure: str) -> go.Figure:
        """A group of bars for each segment. They lie on their sides, so that long names fit on a narrow screen."""
        segments = table.drop_duplicates("segment")
        labels = [f"{_short(row.segment)}<br>n = {row.judged:,}" for row in segments.itertuples()]
        figure = _figure(measure, "").update_xaxes(tickformat=".0%")
        figure.update_layout(height=150 + 12 * len(self._ranked) + len(labels) * max(42, 9 * len(self._drawn)))
        figure.update_yaxes(tickvals=list(range(len(labels))), ticktext=labels, autorange="reversed", showgrid=False)
        for name, rows in self._by_system(table):
            errors = {"array": list(rows.high - rows.value), "arrayminus": list(rows.value - rows.low)}
            figure.add_bar(
                y=pd.Index(segments.segment).get_indexer(rows.segment).tolist(),
                x=list(rows.value),
                orientation="h",
                error_x=errors | {"thickness": 1, "width": 2},
                marker_color=self._colours[name],
                xhoverformat=".1%",
                **self._style(name),
            )
        return figure

    def lorenz(self, curves: pd.DataFrame) -> go.Figure:
        figure = _figure("Listings, least shown first", "Share of top-10 places")
        figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", name="equal shares", line={"color": _GREY, "dash": "dot"})
        for name in (name for name in self._ranked if name in curves):
            x = np.linspace(0, 1, len(curves)).tolist()
            figure.add_scatter(
                x=x, y=list(curves[name]), mode="lines", line_color=self._colours[name], **self._style(name)
            )
        return figure.update_xaxes(tickformat=".0%").update_yaxes(tickformat=".0%")

    def _by_system(self, table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
        return [(name, table[table.system == name]) for name in self._ranked if name in table.system.array]

    def _style(self, name: str) -> dict[str, str | bool]:
        return {"name": name, "legendgroup": name, "visible": name in self._drawn or "legendonly"}


def overlap(table: pd.DataFrame) -> go.Figure:
    """A heat map of how much of each source's list the others hold too."""
    grid = table.pivot(index="source", columns="other", values="share")
    labels = grid.map(lambda share: "" if np.isnan(share) else f"{share:.0%}").to_numpy().tolist()
    cells = {"z": grid.to_numpy().tolist(), "x": list(grid.columns), "y": list(grid.index), "text": labels}
    figure = _figure("is also in this source's", "This share of a source's list")
    figure.add_heatmap(
        **cells,
        texttemplate="%{text}",
        textfont_size=11 if len(grid) <= 7 else 9,
        colorscale="Blues",
        zmin=0,
        zmax=1,
        showscale=False,
        hoverinfo="skip",
    )
    return figure.update_xaxes(showgrid=False, tickangle=-90, dtick=1).update_yaxes(
        showgrid=False, dtick=1, autorange="reversed"
    )


def costs(table: pd.DataFrame) -> go.Figure:
    """A bar of seconds for each system, split by the kind of work."""
    shared = table.kind.isin(["input", "catalog", "events", "graph", "truth"])
    grid = table.assign(kind=table.kind.mask(shared, "reading data")).pivot_table(
        "seconds", "system", "kind", "sum", fill_value=0
    )
    grid = grid.loc[grid.sum(axis=1).sort_values().index]
    minor = grid.columns.difference(grid.max().nlargest(8).index)
    grid = grid.drop(columns=minor).assign(**({"other": grid[minor].sum(axis=1)} if len(minor) else {}))
    figure = (
        _figure("Seconds, as measured", "")
        .update_yaxes(dtick=1)
        .update_layout(barmode="stack", height=260 + 22 * max(len(grid), 8))
    )
    for kind in grid:
        figure.add_bar(y=list(grid.index), x=list(grid[kind]), name=kind, orientation="h", xhoverformat=".2f")
    return figure


def positions(example: pd.DataFrame) -> go.Figure | None:
    """Pins around the listing in the first row. There is no map beneath, since tiles would need a connection."""
    own, located = example.iloc[0], example.dropna(subset="latitude")
    if pd.isna(own.latitude):
        return None
    east = np.radians((located.longitude - own.longitude + 180) % 360 - 180) * np.cos(np.radians(own.latitude))
    true = EARTH_KM * (east + 1j * np.radians(located.latitude - own.latitude)).to_numpy()
    reach = max(np.abs(true).max(), 0.05)
    pins, is_own = _spread(true, _PIN_GAP * reach), located["rank"] == 0
    limits = {"range": [-1.4 * reach, 1.4 * reach], "nticks": 6}
    figure = _figure("km east", "km north").update_layout(height=340, showlegend=False)
    figure.update_xaxes(**limits).update_yaxes(**limits, scaleanchor="x")
    stems = np.column_stack([true, pins, np.full(len(pins), complex(np.nan, np.nan))]).ravel()
    figure.add_scatter(x=stems.real.tolist(), y=stems.imag.tolist(), mode="lines", line_color=_GREY, hoverinfo="skip")
    figure.add_scatter(
        x=pins.real.tolist(),
        y=pins.imag.tolist(),
        mode="markers+text",
        text=list(located["rank"].astype(str).mask(is_own, "")),
        textfont={"color": "white", "size": 11},
        hovertext=[escape(title, quote=False) for title in located.title.fillna(located.listing_id)],
        hoverinfo="text",
        marker={
            "size": 20,
            "color": list(np.where(is_own, "#d62728", "#1f77b4")),
            "symbol": list(np.where(is_own, "star", "circle")),
        },
    )
    return figure


def _spread(points: np.ndarray, gap: float) -> np.ndarray:
    """Each point, as a complex number, moved to the nearest spot that is `gap` away from those before it."""
    moves = np.append(0, np.outer(gap * np.arange(1, 13) / 3, np.exp(2j * np.pi * np.arange(12) / 12)))
    placed = points.copy()
    for index in range(1, len(points)):
        spots = points[index] + moves
        placed[index] = spots[(np.abs(spots[:, None] - placed[:index]).min(axis=1) >= gap).argmax()]
    return placed


def _short(name: str) -> str:
    return escape(name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…", quote=False)


def _figure(x_title: str, y_title: str) -> go.Figure:
    axis = {"gridcolor": "#e8eaee", "zeroline": False, "automargin": True, "ticklabelstandoff": 6}
    return go.Figure(
        layout={
            "template": "none",
            "height": 440,
            # Above the plot, since beside it a legend leaves a phone no room.
            "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
            "margin": {"l": 20, "r": 10, "t": 10, "b": 50},
            "font": {"family": "system-ui, sans-serif", "size": 13},
            "xaxis": {"title": {"text": x_title, "standoff": 12}, **axis},
            "yaxis": {"title": {"text": y_title, "standoff": 12}, **axis},
        }
    )
