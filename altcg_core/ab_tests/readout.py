"""The readout of an A/B test: each arm's rates, a check of the split, and how much longer the test needs."""

from datetime import datetime, timedelta
from math import ceil
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel

from altcg_core.ab_tests.design import AbTest, Rate
from altcg_core.ab_tests.rates import ALPHA, Estimate, critical, share_of_needed
from altcg_core.data.windows import midnight
from altcg_core.evaluation.intervals import BETTER, UNCLEAR, WORSE

TOO_FEW = "too few travellers"
SPLIT_ALPHA = 0.001
_EARLY_ALPHA_SHARE = 0.1  # So that a look each day adds at most this share to the chance of a false alarm.
_RECENT = timedelta(days=7)


class ArmRate(BaseModel):
    """One rate of one arm, and how it differs from the control's."""

    rate: Rate
    arm: str
    system: str
    travellers: int
    lists: int
    value: float
    low: float
    high: float
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    lift: float | None = None
    """The difference as a share of the control's rate."""
    verdict: str = ""


class Readout(BaseModel):
    """What an A/B test shows so far. It names no traveller."""

    name: str
    test: AbTest
    until: datetime
    """When the events end. Later lists are not counted yet."""
    simulated: bool = False
    travellers: int
    days: float
    rates: list[ArmRate]
    split_p: float
    """The chance of a split at least this far from the arms' shares."""
    crossed: int
    """Travellers who were served by more than one arm. They count for their first."""
    needed: int | None
    """The travellers that it takes to find `min_lift`. None until the rate can be estimated."""
    days_left: int | None
    state: Literal["running", "decided", "ended", "invalid"]
    """`ended`: it was over before it had the travellers that it needed."""

    @property
    def headline(self) -> str:
        own = [rate for rate in self.rates if rate.rate == self.test.metric and rate.verdict]
        if self.state == "invalid":
            return "The split is off, so the rates cannot be trusted."
        if all(rate.verdict == TOO_FEW for rate in own):
            return "There are too few travellers to say anything yet."
        metric, so_far = self.test.metric.replace("_", " "), " so far" * (self.state == "running")
        clear = [
            f"{rate.arm} is {rate.verdict} than {self.test.control} by {abs(rate.lift or 0):.1%}"
            for rate in own
            if rate.verdict in (BETTER, WORSE)
        ]
        return f"In {metric}{so_far}, {' and '.join(clear) or 'there is no clear difference'}."

    @property
    def sentences(self) -> list[str]:
        said = [f"{self.travellers:,} travellers in {self.days:.1f} days, up to {self.until:%Y-%m-%d %H:%M} UTC."]
        said += [] if self.travellers else ["A list counts once the events reach past it."]
        if self.state == "invalid":
            said.append(
                f"The arms' sizes do not fit their shares (p = {self.split_p:.1g}). Their ratio was changed, or one "
                "arm's lists were lost. Find the cause, and start again under a new name."
            )
        elif self.travellers:
            said.append(f"The arms' sizes fit their shares (p = {self.split_p:.2f}).")
        if self.crossed:
            said.append(f"{self.crossed:,} travellers met more than one arm. Each counts for their first.")
        goal = f"To find a change of {self.test.min_lift:.1%}, it needs about {self.needed or 0:,} travellers"
        if self.state == "decided":
            is_full = self.travellers >= (self.needed or 0)
            said.append(f"{goal}. It has them." if is_full else "The difference is large enough to stop early.")
        elif self.needed and self.state == "ended":
            said.append(f"{goal}. It ended with fewer, so it may have missed one.")
        elif self.needed and self.state == "running":
            pace = (
                f"{self.days_left:,} more days at the last week's pace" if self.days_left else "none have come lately"
            )
            said.append(f"{goal}: {pace}. Stopping on an earlier look raises the chance of a false alarm.")
        return said


def read_out(name: str, test: AbTest, outcomes: pd.DataFrame, until: datetime) -> Readout:
    """From the table of `outcomes_of`. Intervals are 95%, and those of differences hold for all arms at once."""
    from scipy.special import chdtrc

    arms = {arm: outcomes[outcomes.arm == arm] for arm in dict.fromkeys([test.control, *sorted(test.arms)])}
    alpha, sizes = ALPHA / (len(arms) - 1), np.array([len(own) for own in arms.values()])
    shares, travellers = np.array([test.arms[arm].share for arm in arms]), int(sizes.sum())
    expected = shares / shares.sum() * max(travellers, 1)
    split_p = float(chdtrc(len(arms) - 1, ((sizes - expected) ** 2 / expected).sum())) if travellers else 1.0

    estimates = {rate: {arm: _estimate(own, rate) for arm, own in arms.items()} for rate in get_args(Rate)}
    rates = [
        ArmRate(
            rate=rate,
            arm=arm,
            system=test.arms[arm].system + ("" if test.arms[arm].rerank else ", stored order"),
            travellers=own.travellers,
            lists=int(arms[arm].lists.sum()),
            value=own.value,
            **dict(zip(("low", "high"), own.interval(), strict=True)),
            **({} if arm == test.control else _compared(own, by_arm[test.control], alpha)),
        )
        for rate, by_arm in estimates.items()
        for arm, own in by_arm.items()
    ]

    control, *others = estimates[test.metric].values()
    needed = days_left = None
    end = min(until, midnight(test.end))
    is_decided, days = False, (end - outcomes["first"].min()) / timedelta(days=1) if travellers else 0
    if all(own.is_enough for own in (control, *others)):
        progress = min(share_of_needed(control, own, test.min_lift, alpha) for own in others)
        # O'Brien and Fleming's boundary, which a difference has to cross to end the test early.
        boundary = critical(alpha * _EARLY_ALPHA_SHARE) / progress**0.5
        is_decided = progress >= 1 or all(
            abs(own.value - control.value) > boundary * (own.variance + control.variance) ** 0.5 for own in others
        )
        needed = ceil(travellers / progress)
        daily = (outcomes["first"] > until - _RECENT).sum() / min(max(days, 1 / 24), _RECENT.days)
        days_left = 0 if is_decided else ceil((needed - travellers) / daily) if daily else None
    return Readout(
        name=name,
        test=test,
        until=until,
        travellers=travellers,
        days=days,
        rates=rates,
        split_p=split_p,
        crossed=int((outcomes.arms > 1).sum()),
        needed=needed,
        days_left=days_left,
        state="invalid"
        if split_p < SPLIT_ALPHA
        else "decided"
        if is_decided
        else "ended"
        if end < until
        else "running",
    )


def _estimate(outcomes: pd.DataFrame, rate: Rate) -> Estimate:
    if rate == "click_rate":
        return Estimate.of(outcomes.clicked.to_numpy(float), outcomes.lists.to_numpy(float))
    return Estimate.of(outcomes.booked.to_numpy(float), np.ones(len(outcomes)))


def _compared(own: Estimate, control: Estimate, alpha: float) -> dict[str, Any]:
    if not (own.is_enough and control.is_enough):
        return {"verdict": TOO_FEW}
    difference, half = own.value - control.value, critical(alpha) * (own.variance + control.variance) ** 0.5
    return {
        "difference": difference,
        "difference_low": difference - half,
        "difference_high": difference + half,
        "lift": difference / control.value,
        "verdict": BETTER if difference > half else WORSE if difference < -half else UNCLEAR,
    }
