"""An expression over pairs of listings as a kernel runs it: a program for a small stack machine.

Each instruction works on a block of candidates at once. Every value is a float, NaN stands for a missing one, and true
is 1. `rules.expressions` compiles SQL to such programs.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import uint32

from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import squared_chord, surface_km
from altcg_core.lists.selection import STACK_SHAPE
from altcg_core.runtime.jit import inner_kernel

MAX_DEPTH, BLOCK = STACK_SHAPE


class Op(IntEnum):
    """The instructions. They push a value, or take one, two or three, in that order here."""

    CANDIDATE, REFERENCE, CONSTANT, DISTANCE = range(4)
    ABS, FLOOR, LN, IS_NULL = range(4, 8)
    ADD, MULTIPLY, DIVIDE, POWER, EQUAL, LESS, LEAST, AND, COALESCE = range(8, 17)
    CHOOSE = 17
    """Takes what to give otherwise, a condition, and what to give where that is true."""


class Program(NamedTuple):
    """A compiled expression, with what it reads of one catalog."""

    code: np.ndarray
    """A row for each instruction: its `Op`, the level of the stack that it writes, and what it pushes."""
    constants: np.ndarray
    columns: np.ndarray
    """A row for each part of the expression that depends on one listing alone, with a value for every listing."""
    points: np.ndarray


def values_of(program: Program, pairs: Candidates) -> np.ndarray:
    """The expression's value for each pair."""
    values = np.empty(len(pairs.rows))
    _each_pair(program, pairs.references, pairs.offsets, pairs.rows, np.empty(STACK_SHAPE), values)
    return values


def conjuncts(program: Program) -> list[Program]:
    """The expressions that are joined by the outermost ANDs. The whole is false wherever one of them is."""
    code, found = program.code, []
    while len(code) and code[-1, 0] == Op.AND:
        second = np.flatnonzero(code[:-1, 1] == 0)[-1] + 1
        found += conjuncts(program._replace(code=code[second:-1] - [0, 1, 0]))
        code = code[:second]
    return [*found, program._replace(code=code)] if len(code) else []


@inner_kernel
def run(program: Program, reference: int, rows: np.ndarray, stack: np.ndarray) -> None:
    """Leave the values for up to `BLOCK` candidates in `stack[0]`."""
    count, nan = len(rows), np.nan
    for step in range(len(program.code)):
        op, level, index = program.code[step, 0], program.code[step, 1], program.code[step, 2]
        a, b, c = stack[level], stack[min(level + 1, MAX_DEPTH - 1)], stack[min(level + 2, MAX_DEPTH - 1)]
        if op == Op.CANDIDATE:
            column = program.columns[index]
            for i in range(count):
                a[i] = column[uint32(rows[i])]
        elif op <= Op.CONSTANT:
            value = program.columns[index, reference] if op == Op.REFERENCE else program.constants[index]
            for i in range(count):
                a[i] = value
        elif op == Op.DISTANCE:
            for i in range(count):
                a[i] = surface_km(squared_chord(program.points, uint32(reference), uint32(rows[i])))
        elif op == Op.ABS:
            for i in range(count):
                a[i] = abs(a[i])
        elif op == Op.FLOOR:
            for i in range(count):
                a[i] = np.floor(a[i])
        elif op == Op.LN:
            for i in range(count):
                a[i] = np.log(a[i])
        elif op == Op.IS_NULL:
            for i in range(count):
                a[i] = a[i] != a[i]
        elif op == Op.ADD:
            for i in range(count):
                a[i] += b[i]
        elif op == Op.MULTIPLY:
            for i in range(count):
                a[i] *= b[i]
        elif op == Op.DIVIDE:
            for i in range(count):
                a[i] /= b[i]
        elif op == Op.POWER:
            for i in range(count):
                a[i] = nan if (a[i] != a[i]) | (b[i] != b[i]) else a[i] ** b[i]
        elif op == Op.EQUAL:
            for i in range(count):
                a[i] = nan if (a[i] != a[i]) | (b[i] != b[i]) else np.float64(a[i] == b[i])
        elif op == Op.LESS:
            for i in range(count):
                a[i] = nan if (a[i] != a[i]) | (b[i] != b[i]) else np.float64(a[i] < b[i])
        elif op == Op.LEAST:
            for i in range(count):
                a[i] = b[i] if (a[i] != a[i]) | (b[i] < a[i]) else a[i]
        elif op == Op.AND:
            for i in range(count):
                a[i] = 0.0 if (a[i] == 0) | (b[i] == 0) else a[i] * b[i]
        elif op == Op.COALESCE:
            for i in range(count):
                a[i] = b[i] if a[i] != a[i] else a[i]
        else:
            for i in range(count):
                a[i] = c[i] if b[i] == 1 else a[i]


@inner_kernel
def _each_pair(
    program: Program,
    references: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    stack: np.ndarray,
    values: np.ndarray,
) -> None:
    for index, reference in enumerate(references):
        for start in range(offsets[index], offsets[index + 1], BLOCK):
            block = rows[start : min(start + BLOCK, offsets[index + 1])]
            run(program, reference, block, stack)
            for i in range(len(block)):
                values[start + i] = stack[0, i]
