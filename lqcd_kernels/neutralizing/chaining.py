"""Use the rules first, and a costlier neutralizer only where they may not be enough."""

from collections.abc import Iterable

from .batches import Neutralizer, check_neutralizer, check_queries, neutralize_all
from .english import grammar, lexicon
from .english import vocabulary as v
from .english.tokens import Tokens, is_english, tokenize, word_at, words
from .patterns import premises
from .pieces import Kind, Zone
from .reading import read
from .rules import neutralize


class RulesFirst:
    """Neutralize by the rules, then by `neutralizer` where a premise may remain or the text is not English."""

    def __init__(self, neutralizer: Neutralizer) -> None:
        check_neutralizer(neutralizer)
        self._neutralizer = neutralizer

    def __call__(self, query: str) -> str:
        return self.batch([query])[0]

    def batch(self, queries: Iterable[str]) -> list[str]:
        """Neutralize many queries, passing on those that need it as one batch."""
        drafts = [neutralize(query) for query in check_queries(queries)]
        doubtful = [draft for draft in dict.fromkeys(drafts) if premise_may_remain(draft)]
        rewritten = dict(zip(doubtful, neutralize_all(doubtful, self._neutralizer), strict=True))
        return [rewritten.get(draft, draft) for draft in drafts]


def premise_may_remain(query: str) -> bool:
    """Whether a query that has been through the rules may still take something for granted."""
    tokens = tokenize(query)
    if not is_english(tokens):
        return any(token.word.isalpha() and len(token.word) > 1 for token in tokens)
    prose = [piece for piece in read(tokens) if piece.zone is Zone.PROSE]
    if any(len(piece.body) > 2 and not is_english(piece.body) and piece.kind is Kind.OTHER for piece in prose):
        return True
    return any(_presupposes(piece.body) for piece in prose if piece.kind is Kind.ASK)


def _presupposes(ask: Tokens) -> bool:
    if premises.BURIED_PREMISES.occur_in(ask):
        return True
    if word_at(ask, 0) in v.AUXILIARIES and word_at(ask, 1) != "you":
        return False  # "No" is open to it.
    if word_at(ask, 1) in v.DO and "VB" in lexicon.verb_forms(ask[-1].word):
        ask = ask[:-1]  # The verb of "What does the sign say" does not describe the sign.
    # One plain "the dog" only points. A described one, or one placed by another, says what is in the picture.
    things = [words(ask[i + 1 : grammar.noun_phrase_end(ask, i)]) for i, token in enumerate(ask) if token.word == "the"]
    things = [thing for thing in things if thing and thing[-1] not in v.PICTURE_WORDS | v.ASKING_WORDS]
    acts = any("VBG" in lexicon.verb_forms(token.word) and token.word != "doing" for token in ask)
    return len(things) > 1 or (len(things) == 1 and (len(things[0]) > 1 or acts))
