"""`python -m benchmarks NAME [--json] [--size NAME=NUMBER]...`"""

import importlib
import json
import pkgutil

import click
import yaml

import benchmarks

_SHARED = {"__main__", "timing", "marketplace", "public_data", "commands", "reshaping", "stand_in_search", "script"}
_SHARED |= {"usual_service", "compiled_trees", "onnx_encoder", "session_peers", "scorer", "simple_methods"}
NAMES = sorted({module.name for module in pkgutil.iter_modules(benchmarks.__path__)} - _SHARED)


@click.command()
@click.argument("name", type=click.Choice(NAMES))
@click.option("--json", "as_json", is_flag=True, help="Print JSON. `ratio` is the fastest peer's time over ours.")
@click.option(
    "--size", "sizes", multiple=True, metavar="NAME=NUMBER", help="Change an argument of the benchmark's `run`."
)
def main(name: str, as_json: bool, sizes: tuple[str, ...]) -> None:
    """Check the product's results against a plain reference, then time it beside its peers."""
    arguments = {key: int(value) for key, _, value in (size.partition("=") for size in sizes)}
    result = json.dumps(importlib.import_module(f"benchmarks.{name}").run(**arguments), default=float)
    rounded = json.loads(result, parse_float=lambda text: float(f"{float(text):.4g}"))
    click.echo(result if as_json else yaml.safe_dump(rounded, sort_keys=False, default_flow_style=None, width=120))


main()
