"""Recall on a test window, in SQL that shares nothing with the product, so that it checks the product's own figures.

Each recall is the mean over the references that have any truth of its kind, and an empty list scores 0.

    R        the listings that share a session with the reference
    tail R   the same, for references with at most 5 training events: the tail
    cold R   the same, counting only truths in the tail
    booked R the listings within reach that a user booked after opening the reference
    next     each move from the reference to another listing. This one is the share of all moves
"""

import duckdb
import numpy as np
import pandas as pd

from benchmarks.simple_methods import REACH_KM, positions

KS = (10, 100, 300)
_TAIL_EVENTS, _LARGE, _SAMPLE, _FEWEST_JUDGED = 5, 10_000, 3_000, 20

_TRUTHS = f"""
CREATE TABLE together AS
    SELECT DISTINCT a.row AS reference, b.row AS candidate FROM test a JOIN test b USING (session_id)
    WHERE a.row <> b.row;
CREATE TABLE truth AS
    SELECT 'R' AS kind, * FROM together
    UNION ALL SELECT 'tail R', * FROM together WHERE reference IN (SELECT row FROM homes WHERE is_tail)
    UNION ALL SELECT 'cold R', * FROM together WHERE candidate IN (SELECT row FROM homes WHERE is_tail)
    UNION ALL SELECT DISTINCT 'booked R', a.row, b.row
        FROM test a JOIN test b USING (user_id) JOIN homes p ON p.row = a.row JOIN homes q ON q.row = b.row
        WHERE a.event_type IN ('view', 'click') AND b.event_type = 'booking' AND a.day < b.day AND a.row <> b.row
            AND (p.x - q.x) ** 2 + (p.y - q.y) ** 2 + (p.z - q.z) ** 2 <= {REACH_KM**2}
    UNION ALL SELECT 'next', lag(row) OVER (PARTITION BY session_id ORDER BY day, line) AS earlier, row FROM test
        QUALIFY earlier <> row;
"""
_RECALLS = f"""
SELECT kind || '@' || k, if(kind = 'next', sum(hits) / sum(wanted), avg(hits / wanted)) FROM (
    SELECT kind, k, reference, count(*) AS wanted, count(*) FILTER (rank <= k) AS hits
    FROM truth LEFT JOIN lists USING (reference, candidate), unnest({list(KS)}) AS _(k) GROUP BY ALL
) GROUP BY kind, k HAVING count(*) >= {_FEWEST_JUDGED}
UNION ALL SELECT 'cold shown', avg(is_tail::INT) / (
    SELECT avg(share) FROM (
        SELECT avg(is_tail::INT) AS share FROM truth JOIN homes ON row = candidate WHERE kind = 'R' GROUP BY reference
    )
) FROM lists JOIN homes ON row = candidate
WHERE rank <= 10 AND reference IN (SELECT reference FROM truth WHERE kind = 'R')
"""


class Scorer:
    """The truths of one test window. Above 10,000 listings, only a seeded sample of the `references` is judged."""

    def __init__(self, listings: pd.DataFrame, train: pd.DataFrame, test: pd.DataFrame) -> None:
        points, self._db = positions(listings), duckdb.connect()
        homes = pd.DataFrame(np.zeros((len(listings), 3)) if points is None else points, columns=["x", "y", "z"])
        homes["is_tail"] = np.bincount(train.row, minlength=len(listings)) <= _TAIL_EVENTS
        self._db.register("homes", homes.reset_index(names="row"))
        self._db.register("test", test[["user_id", "session_id", "event_type", "row", "day"]].reset_index(names="line"))
        self._db.execute(_TRUTHS)
        self.references = np.unique(self._db.sql("SELECT reference FROM truth").df().reference)
        if len(listings) > _LARGE:
            self.references = np.sort(np.random.default_rng(0).permutation(self.references)[:_SAMPLE])
            self._db.execute("DELETE FROM truth WHERE reference NOT IN (SELECT unnest(?))", [self.references.tolist()])

    def figures(self, lists: pd.DataFrame) -> dict[str, float]:
        """Such as `R@10`, of a table with the columns `reference`, `candidate` and `rank`."""
        assert not lists.duplicated(["reference", "candidate"]).any() and (lists.reference != lists.candidate).all()
        self._db.register("lists", lists)
        return dict(self._db.sql(_RECALLS).fetchall())
