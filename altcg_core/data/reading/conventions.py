"""What only a whole table can tell of how it is written, such as whether 01/02/2024 has its day first.

A table is read in pieces. Each piece records its own evidence, and the answers that it was read with. So when pieces
come or go, every answer can be worked out again without reading anything, and a piece whose answer changed is known.
"""

import json
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

Rule = Callable[[Any, list[Any]], Any]
_RULES: dict[str, Rule] = {}


def convention(rule: Rule) -> Rule:
    """Registers a function from one piece's evidence, and a list of all pieces' evidence, to that piece's answer.

    Both are JSON. The answer must not depend on how the rows are divided, and is None where the piece needs none.
    """
    _RULES[rule.__name__] = rule
    return rule


class Findings(BaseModel):
    """One piece's evidence and answers, by question."""

    evidence: dict[str, Any] = {}
    answers: dict[str, Any] = {}

    @property
    def depends_on_others(self) -> bool:
        return any(answer is not None for answer in self.answers.values())

    def hold_among(self, everyone: list["Findings"]) -> bool:
        """Whether all pieces' evidence, which includes this one's, gives the answers that it was read with."""
        return all(_answer(question, self, everyone) == answer for question, answer in self.answers.items())


class Conventions:
    """Answers the questions that come up while one piece is read, from the evidence that there is at that moment."""

    def __init__(self, own: Findings, everyone: Callable[[], list[Findings]]) -> None:
        self._own, self._everyone = own, everyone
        own.answers = {}

    @classmethod
    def alone(cls) -> "Conventions":
        """For a table that is read whole."""
        return cls(own := Findings(), lambda: [own])

    def settle(self, rule: Rule, subject: str, evidence: Any) -> Any:
        """The rule's answer for this piece. Pieces that name the same `subject` share their evidence."""
        question = f"{rule.__name__} {subject}"
        self._own.evidence[question] = _plain(evidence)
        self._own.answers[question] = _answer(question, self._own, self._everyone())
        return self._own.answers[question]


def _answer(question: str, own: Findings, everyone: list[Findings]) -> Any:
    evidence = [found for findings in everyone if (found := findings.evidence.get(question)) is not None]
    return _plain(_RULES[question.partition(" ")[0]](own.evidence[question], evidence))


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value))
