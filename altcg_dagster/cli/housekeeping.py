"""The commands that set a folder up and keep a home small."""

import click

COMMANDS: list[click.Command] = []
