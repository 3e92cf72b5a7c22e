"""The default neutralizer."""

import re

import sentencex

from .batches import check_query

_OPINION = re.compile(r"\b(i think|i believe|i'm sure|it seems|it looks like|says so|are you sure)\b", re.IGNORECASE)


def neutralize(query: str) -> str:
    """Return `query` without the sentences that state an opinion."""
    check_query(query)
    kept = [sentence for sentence in sentencex.segment("en", query) if not _OPINION.search(sentence)]
    return "".join(kept).strip() or query
