"""The commands that keep live lists fresh and sound."""

import click

COMMANDS: list[click.Command] = []
