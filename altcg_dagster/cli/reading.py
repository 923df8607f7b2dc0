"""The commands that read finished lists."""

import json
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from altcg_dagster.cli.common import POSITIVE, Common, Day, common_options, notices, table

if TYPE_CHECKING:
    from altcg_core.publishing.browse import FinishedLists

_MOST_OWN_COLUMNS = 4  # In a table on a terminal. `--json` has all.


def lists_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options that name other lists than the live ones."""
    system = click.option("--system", metavar="NAME", help="[default: best, or else the first that is live]")
    cutoff = click.option("--cutoff", type=Day(), help="The live lists of this date, or else the last built there.")
    experiment = click.option("--experiment", metavar="NAME", help="An experiment's lists. `altcg status` names them.")
    return system(cutoff(experiment(command)))


def _open(common: Common, which: dict[str, Any]) -> "FinishedLists":
    from altcg_core.publishing.browse import FinishedLists

    lists = FinishedLists(common.invocation(), **which, tell=(tell := notices()))
    if not lists.is_live:
        tell(f"These lists are not live. They are from the experiment {lists.record.experiment}.")
    return lists


@click.command()
@click.argument("target", required=False)
@click.option("--table", "name", metavar="NAME", help="The database's table, or the Redis key.  [default: altcg_lists]")
@lists_options
@click.option("--k", type=POSITIVE, help="Cut each list to this length.")
@common_options
def export(common: Common, target: str | None, name: str | None, k: int | None, **which: Any) -> None:
    """Write the live lists to TARGET: a .parquet or .csv file, or the URL of a database, an object store or Redis.

    With no TARGET, give them to each sink that the settings name.
    """
    from altcg_core.data.reading import redacted_url
    from altcg_core.publishing import delivery

    if not target:
        if name or k or any(which.values()) or not common.project().settings.sinks:
            raise click.UsageError("Name a file or a URL. Without one, it takes no options and needs `[sinks.NAME]`.")
        from altcg_dagster import runs

        return runs.deliver(common.invocation(), notices())
    rows = delivery.export(lists := _open(common, which), target, name, k, notices())
    about = f"{lists.record.system} at cutoff {lists.record.cutoff}"
    click.echo(f"Wrote {rows:,} rows of {about} to {redacted_url(target)}", err=True)


@click.command()
@click.argument("listing_id")
@lists_options
@click.option("--k", type=POSITIVE, default=10, show_default=True, help="How many alternatives.")
@click.option("--explain", is_flag=True, help="Say why each one is there.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@common_options
def similar(common: Common, listing_id: str, k: int, explain: bool, as_json: bool, **which: Any) -> None:
    """Show one listing's alternatives."""
    lists = _open(common, which)
    listing, alternatives = lists.similar(listing_id, k)
    if explain:
        from altcg_core.stages.explain import Explainer

        explanations = Explainer(common.project(), lists.artifact).explain(lists.list_of(listing_id, k))
        alternatives = [shown | {"why": vars(why)} for shown, why in zip(alternatives, explanations, strict=True)]
    about = {"system": lists.record.system, "cutoff": str(lists.record.cutoff)}
    if as_json:
        click.echo(json.dumps({"listing_id": listing_id, **about, "listing": listing, "alternatives": alternatives}))
        return
    click.echo(f"Alternatives by {about['system']} at cutoff {about['cutoff']}\n")
    own = list(lists.catalog.own_columns)[:_MOST_OWN_COLUMNS]
    click.echo(table([_row(shown, own) for shown in (listing | {"rank": "this"}, *alternatives)]))
    if explain:
        click.echo("\n" + "\n".join(map(_why, alternatives)))
    if not alternatives:
        click.echo(f"\n{about['system']} found no alternative that passes the rules.")


def _why(alternative: dict[str, Any]) -> str:
    why = alternative["why"]
    found = ", ".join(f"{source} #{rank}" for source, rank in why["sources"].items())
    reasons = "; ".join(why["reasons"]) or "nothing about it stands out"
    return f"{alternative['rank']:>3}. {reasons[0].upper()}{reasons[1:]}." + (f" Found by {found}." if found else "")


def _row(listing: dict[str, Any], own: list[str]) -> dict[str, str]:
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
        **{name: shown(name, "g" if isinstance(listing[name], float) else "")[:24] for name in own},
        "km": shown("distance_km", ".1f"),
        "score": shown("score", ".3f"),
        "source": shown("source"),
    }
