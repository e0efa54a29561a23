"""One conversation's index. Only the index's own process imports this."""

import re
import sqlite3
from array import array
from collections.abc import Sequence
from itertools import accumulate

import faiss
import numpy as np
from numpy.typing import NDArray

from engine.index.entries import Entry, Hit, Query
from engine.index.packing import unpacked

CANDIDATES, SAMPLE, SPEAKERS_HITS = 48, 256, 12
# A hit lifts the turn after it, which may answer it, and the turn before it less.
LIFT_FROM_BEFORE, LIFT_FROM_AFTER = 0.3, 0.15
MOST_MATCHES, MOST_WORDS = 2000, 48  # the rarest words are searched for, so that a long chat costs no more
WORDS_WEIGHT = 0.35
MEMORY_BONUS = 4.0  # most of what is asked about later is something that its speaker told of themselves
QUESTION_PENALTY = 1.5  # a line that only asks resembles a question most, and answers none
EMPTY_BYTES = 150_000

_ONLY_ASKS = re.compile(r"[^.!。]*+(?<=[?？])")

Scores = NDArray[np.float32]


class ConversationIndex:
    def __init__(self, width: int) -> None:
        self._vectors = faiss.IndexScalarQuantizer(
            width, faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
        )
        self._vectors.train(np.array([[-0.5] * width, [0.5] * width], np.float32))  # the range of a unit vector's parts
        self._words = sqlite3.connect(":memory:", isolation_level=None)
        self._words.executescript(
            "PRAGMA temp_store = MEMORY;"
            "CREATE VIRTUAL TABLE said USING fts5(text, content = '', "
            "tokenize = 'porter unicode61 remove_diacritics 2');"
        )
        self._ids, self._positions, self._speakers = array("q"), array("q"), array("q")
        self._priors = array("f")
        self._codes: dict[str, int] = {}
        self.size = EMPTY_BYTES

    @property
    def last_id(self) -> int:
        return self._ids[-1] if self._ids else 0

    def add(self, entries: Sequence[Entry]) -> None:
        self._words.execute("BEGIN")
        rows = enumerate((entry.text for entry in entries), start=len(self._ids))
        self._words.executemany("INSERT INTO said (rowid, text) VALUES (?, ?)", rows)
        self._words.execute("COMMIT")
        self._vectors.add(unpacked([entry.vector for entry in entries]))
        self._ids.extend(entry.id for entry in entries)
        self._positions.extend(entry.position for entry in entries)
        self._speakers.extend(self._codes.setdefault(entry.speaker, len(self._codes)) for entry in entries)
        self._priors.extend(map(_prior, entries))
        self.size += sum(2 * self._vectors.d + 24 + len(entry.text) for entry in entries)  # arrays grow by doubling

    def search(self, query: Query) -> list[Hit]:
        """Best first."""
        positions, speakers = np.array(self._positions), np.array(self._speakers)
        vector, by_words, is_old = unpacked([query.vector]), self._by_words(query.text), positions < query.before
        groups = [is_old, *(is_old & (speakers == self._codes.get(one, -1)) for one in query.speakers)]
        priors = np.array(self._priors)
        near = np.concatenate([self._nearest(vector, one, CANDIDATES) for one in (is_old, is_old & (priors > 0))])
        # A speaker who is well among those needs no search of their own.
        more = [self._nearest(vector, one, SPEAKERS_HITS) for one in groups[1:] if one[near].sum() < SPEAKERS_HITS]
        matched = np.flatnonzero(by_words > 0)
        worded = [(rows := matched[one[matched]])[np.argsort(-by_words[rows])[:CANDIDATES]] for one in groups]
        seeds = positions[np.concatenate([near, *more, *worded])]
        rows = np.flatnonzero(np.isin(positions, np.concatenate([seeds - 1, seeds, seeds + 1])) & is_old)
        relevance = _lifted(self._by_meaning(vector[0], rows) + WORDS_WEIGHT * by_words[rows], positions[rows])
        relevance += priors[rows]
        ranked = np.argsort(-relevance, kind="stable")
        counts = [query.hits, *[SPEAKERS_HITS] * len(query.speakers)]
        kept = {place for one, count in zip(groups, counts, strict=True) for place in ranked[one[rows[ranked]]][:count]}
        return [Hit(self._ids[rows[place]], float(relevance[place])) for place in ranked if place in kept]

    def _nearest(self, vector: Scores, wanted: NDArray[np.bool_], count: int) -> NDArray[np.int64]:
        bits = np.packbits(wanted, bitorder="little")
        _, rows = self._vectors.search(vector, count, params=faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits)))
        return np.asarray(rows[rows >= 0])

    def _by_meaning(self, vector: Scores, rows: NDArray[np.int64]) -> Scores:
        """Cosines as z-scores, against an even sample of the conversation."""
        sample = np.arange(0, len(self._ids), max(1, len(self._ids) // SAMPLE))
        cosines = self._vectors.reconstruct_batch(np.concatenate([sample, rows])) @ vector
        usual = cosines[: len(sample)]
        return np.asarray((cosines[len(sample) :] - usual.mean()) / max(usual.std(), 0.02))

    def _by_words(self, text: str) -> Scores:
        """BM25 as z-scores, for every entry."""
        terms = [f'"{word}"' for word in dict.fromkeys(re.findall(r"[^\W_]+", text.lower()))][-MOST_WORDS:]
        counting = "SELECT count(*) FROM (SELECT 1 FROM said WHERE said MATCH ? LIMIT ?)"
        counts = sorted((self._words.execute(counting, (one, MOST_MATCHES + 1)).fetchone()[0], one) for one in terms)
        totals = accumulate(count for count, _ in counts)
        rare = [term for (count, term), total in zip(counts, totals, strict=True) if count and total <= MOST_MATCHES]
        scores = np.zeros(len(self._ids), np.float32)
        if rare:
            for row, score in self._words.execute(
                "SELECT rowid, -rank FROM said WHERE said MATCH ?", [" OR ".join(rare)]
            ):
                scores[row] = score
        return np.asarray((scores - scores.mean()) / max(scores.std(), 1.0))


def _prior(entry: Entry) -> float:
    return MEMORY_BONUS if entry.is_memory else -QUESTION_PENALTY if _ONLY_ASKS.fullmatch(entry.text) else 0


def _lifted(scores: Scores, positions: NDArray[np.int64]) -> Scores:
    best: dict[int, float] = {}
    for position, score in zip(positions.tolist(), scores.tolist(), strict=True):
        best[position] = max(score, best.get(position, 0.0))
    lifts = [
        LIFT_FROM_BEFORE * best.get(one - 1, 0) + LIFT_FROM_AFTER * best.get(one + 1, 0) for one in positions.tolist()
    ]
    return scores + np.array(lifts, np.float32)
