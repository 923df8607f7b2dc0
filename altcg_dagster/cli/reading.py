"""The commands that read finished lists."""

import json
import textwrap
from datetime import date
from pathlib import Path
from typing import Any

import click

from altcg_dagster.cli.common import FILE, POSITIVE, Common, Day, common_options, table

system_option = click.option("--system", metavar="NAME", help="[default: best, or else the last one built]")
cutoff_option = click.option("--cutoff", type=Day(), help="[default: the last one built]")


@click.command()
@click.argument("file", type=FILE)
@system_option
@cutoff_option
@click.option("--k", type=POSITIVE, help="Cut each list to this length.")
@common_options
def export(common: Common, file: Path, system: str | None, cutoff: date | None, k: int | None) -> None:
    """Write every list to a .parquet or .csv FILE."""
    from altcg_core.publishing.browse import FinishedLists

    home = common.project().home
    lists = FinishedLists(home, system, cutoff)
    rows = lists.export(file, k)
    click.echo(f"Wrote {rows:,} rows of {lists.built.system} at cutoff {lists.built.cutoff} to {file}", err=True)
    if not cutoff and (live := home.live(lists.built.system)) and live.origin.get("lists") != lists.artifact.name:
        click.echo(f"These are the last lists built, and not the live ones, whose cutoff is {live.cutoff}.", err=True)


@click.command()
@click.argument("listing_id")
@system_option
@cutoff_option
@click.option("--k", type=POSITIVE, default=10, show_default=True, help="How many alternatives.")
@click.option("--explain", is_flag=True, help="Say why each one is there.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@common_options
def similar(
    common: Common, listing_id: str, system: str | None, cutoff: date | None, k: int, explain: bool, as_json: bool
) -> None:
    """Show one listing's alternatives."""
    from altcg_core.publishing.browse import FinishedLists

    project = common.project()
    lists = FinishedLists(project.home, system, cutoff)
    listing, alternatives = lists.similar(listing_id, k)
    if explain:
        from altcg_core.stages.explain import Explainer

        explanations = Explainer(project, lists.artifact).explain(lists.list_of(listing_id, k))
        alternatives = [shown | {"why": vars(why)} for shown, why in zip(alternatives, explanations, strict=True)]
    about = {"system": lists.built.system, "cutoff": str(lists.built.cutoff)}
    if as_json:
        click.echo(json.dumps({"listing_id": listing_id, **about, "listing": listing, "alternatives": alternatives}))
        return
    click.echo(f"Alternatives by {about['system']} at cutoff {about['cutoff']}\n")
    click.echo(table([_row(listing | {"rank": "this"}), *map(_row, alternatives)]))
    if explain:
        click.echo("\n" + "\n".join(map(_why, alternatives)))
    if not alternatives:
        click.echo(f"\n{about['system']} found no alternative that passes the rules.")


def _why(alternative: dict[str, Any]) -> str:
    why = alternative["why"]
    found = ", ".join(f"{source} #{rank}" for source, rank in why["sources"].items())
    reasons = "; ".join(why["reasons"]) or "nothing about it stands out"
    return f"{alternative['rank']:>3}. {reasons[0].upper()}{reasons[1:]}. Found by {found}."


def _row(listing: dict[str, Any]) -> dict[str, str]:
    def shown(name: str, style: str = "") -> str:
        return "" if listing.get(name) is None else format(listing[name], style)

    return {
        "rank": shown("rank"),
        "id": shown("listing_id"),
        "title": textwrap.shorten(shown("title"), 44, placeholder="..."),
        "type": shown("property_type"),
        "place": shown("neighborhood") or shown("city"),
        "sleeps": shown("sleeps", "g"),
        "price": shown("price", ",.0f"),
        "km": shown("distance_km", ".1f"),
        "score": shown("score", ".3f"),
        "source": shown("source"),
    }
