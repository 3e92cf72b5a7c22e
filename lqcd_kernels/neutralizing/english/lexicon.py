"""What kind of word a word can be, looked up in LemmInflect's dictionary."""

from functools import cache, lru_cache
from string import ascii_lowercase

from . import vocabulary as v

_CACHED_WORDS = 1 << 15


@lru_cache(maxsize=_CACHED_WORDS)
def _lemmas(word: str) -> dict[str, tuple[str, ...]]:
    if (word in v.FUNCTION_WORDS and word not in v.HAVE) or not word.isalpha():
        return {}
    import lemminflect  # Here, because it brings numpy and a dictionary: a third of a second.

    return dict(lemminflect.getAllLemmas(word))


def can_be(word: str, part_of_speech: str) -> bool:
    return part_of_speech in _lemmas(word)


def is_only(word: str, part_of_speech: str) -> bool:
    return _lemmas(word).keys() == {part_of_speech}


def is_known(word: str) -> bool:
    return word in v.FUNCTION_WORDS or word in v.NUMBERS or bool(_lemmas(word))


def lemma(word: str, part_of_speech: str) -> str:
    return _lemmas(word).get(part_of_speech, (word,))[0]


def stem(word: str) -> str:
    """One form for all inflections of a word, for comparing texts."""
    return min((forms[0] for forms in _lemmas(word).values()), key=len, default=word)


@lru_cache(maxsize=_CACHED_WORDS)
def verb_forms(word: str) -> frozenset[str]:
    """The Penn tags that `word` can have as a verb: VB, VBZ, VBD, VBN or VBG."""
    import lemminflect

    tags = set()
    for base in _lemmas(word).get("VERB", ()):
        inflections = lemminflect.getAllInflections(base, "VERB")
        inflections = {"VBN": inflections.get("VBD", ()), **inflections}  # Regular verbs list no participle.
        tags |= {tag for tag, forms in inflections.items() if word in forms}
    return frozenset(tags)


def past_tense_base(word: str) -> str:
    """The verb whose past tense is `word`: "see" for "saw"."""
    return next((base for base in _lemmas(word).get("VERB", ()) if base != word), word)


def is_plural(word: str) -> bool:
    if word in v.PLURALS_WITHOUT_S or word in ("they", "we", "you", "these", "those"):
        return True
    if is_known(word):
        return lemma(word, "NOUN") != word
    return word.endswith("s") and not word.endswith(("ss", "us", "is"))


def plural(noun: str) -> str:
    import lemminflect

    if noun == "person":
        return "people"
    return str(lemminflect.getAllInflections(noun, "NOUN").get("NNS", (noun + "s",))[0])


def is_number(word: str) -> bool:
    return word.lstrip("$€£¥")[:1].isdigit() or word.partition("-")[0] in v.NUMBERS


@cache
def _slips() -> dict[str, str]:
    slips = {}
    for word in sorted(v.TYPO_TARGETS):
        for i in range(1, len(word)):
            head, tail = word[:i], word[i:]
            slips[head + tail[1:]] = word
            slips[head + tail[0] + tail] = word
            slips[head[:-1] + tail[0] + head[-1] + tail[1:]] = word
            if len(word) > 4:
                slips.update({head + key + tail[1:]: word for key in ascii_lowercase})
    return {slip: word for slip, word in slips.items() if len(slip) > 3 or word in ("what", "this", "that")}


def correct_typo(word: str) -> str:
    meant = _slips().get(word)
    return meant if meant and not is_known(word) else word
