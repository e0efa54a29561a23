"""What the report knows of a finished reply: the reader's doubt, and the papers' C and UE."""

from collections.abc import Sequence
from itertools import islice

from engine.api import Habit, Memory, ReplyRequest, Score, ScoreRequest
from engine.loading.worker import Steps
from engine.reader.embedder import Embedder
from engine.reader.guard import Guard
from engine.reader.judge.conflicts import Case, ConflictFinder, case_of, sources_of
from engine.reader.language import is_foreign
from engine.reader.nli import Nli, polarity
from engine.reader.page import pieces
from engine.reader.reader import Reader, Reading

UE_UTTERANCES = 4
STEP_TOKENS = 64
MOST_PASSAGES = 120


def utterance_entailment(general: Nli, requests: Sequence[ScoreRequest]) -> list[tuple[int, int]]:
    """UE (UA-CVAE paper, equation 6) and its number of pairs, for each request."""
    pairs = [[(turn.text, request.reply) for turn in request.history[-UE_UTTERANCES:]] for request in requests]
    signs = iter(polarity(general.probabilities([pair for own in pairs for pair in own])).tolist())
    return [(sum(islice(signs, len(own))), len(own)) for own in pairs]


def consistency(judge: ConflictFinder, cases: Sequence[Case]) -> list[int]:
    """C: the sum over facts of +1, 0 or -1 (self-consciousness paper, section 5.2)."""
    pairs = [[(fact.text, " ".join(case.statements)) for fact in case.sources if case.statements] for case in cases]
    signs = iter(polarity(judge.gated([pair for own in pairs for pair in own])).tolist())
    return [sum(islice(signs, len(own))) for own in pairs]


def readings_of(reader: Reader, embedder: Embedder, request: ScoreRequest) -> Steps[list[Reading]]:
    """Of each of the reply's passages."""
    memories = tuple(map(Memory, request.said))
    asked = ReplyRequest("", request.character, request.history, group=request.group, memories=memories)
    guard, passages = Guard(reader, embedder, asked, rolls=False), pieces(request.reply)[:MOST_PASSAGES]
    yield from guard.preparing(STEP_TOKENS)
    readings = []
    for count in range(len(passages)):
        readings.append(guard.read_reply(passages[: count + 1]))
        yield
    return readings


def scoring(reader: Reader, judge: ConflictFinder, general: Nli, request: ScoreRequest) -> Steps[Score | None]:
    texts = (request.reply, *(turn.text for turn in request.history[-1:]))
    if any(is_foreign(text, reader.languages) for text in texts):
        return None
    readings = yield from readings_of(reader, judge.embedder, request)
    worst = max(readings, key=lambda one: one.chance, default=Reading(""))
    c = ue = ue_pairs = None
    if not any(map(is_foreign, texts)):
        facts = request.character.facts
        (c,) = consistency(judge, [Case(sources_of(facts), case_of(facts, request.history, request.reply).statements)])
        yield
        ((ue, ue_pairs),) = utterance_entailment(general, [request])
    return Score(
        c=c,
        ue=ue,
        ue_pairs=ue_pairs,
        contradiction=worst.chance,
        flagged=worst.is_doubtful,
        against=worst.line if worst.is_doubtful else None,
        against_fact=worst.is_doubtful and worst.line not in request.said,
        sure=bool(worst.against),
        habit=_habit(readings),
    )


def _habit(readings: Sequence[Reading]) -> Habit | None:
    kinds = {kind for one in readings for kind in one.kinds}
    return "other" if "borrowed" in kinds else "assistant" if kinds & {"assistant", "refusal"} else None
