"""Runs in processes of their own, to be killed, raced or starved of disk."""

import multiprocessing
import resource
import sys

from altcg_core.publishing.publication import Publication
from altcg_core.store.home import Home
from altcg_dagster.cli import main
from tests.serving_world import live_of

# Each process is forked from one that has done the slow imports.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "altcg_dagster.runs", "mlflow.store.tracking.sqlalchemy_store"])


def start(*arguments, home, log, largest_file=None):
    process = _CONTEXT.Process(target=_command, args=([*map(str, arguments), "--home", str(home)], log, largest_file))
    process.start()
    return process


def exit_code(process):
    process.join()
    return process.exitcode


def published(home, system):
    """The bytes of the live lists. Opening them checks that they are whole."""
    live = Publication(Home(home).store.get(live_of(home, system).publication))
    lists = live.lists.read(live.catalog.references)
    return tuple(array.tobytes() for array in (lists.offsets, lists.rows, lists.scores, lists.tags))


def _command(arguments, log, largest_file):
    sys.stdout = sys.stderr = log.open("w")
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    main(arguments)
