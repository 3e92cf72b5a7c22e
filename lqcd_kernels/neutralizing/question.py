"""What a query asks for, which decides whether the statements around it answer it or set it up."""

from dataclasses import dataclass

from .english import vocabulary as v
from .english.tokens import Tokens, content_stems, has_number, words
from .patterns import circumstances, framing, wants


@dataclass(frozen=True)
class Question:
    """Worked out once, however many statements there are."""

    stems: frozenset[str]
    counted: frozenset[str]  # The things in "How many ...".
    names: frozenset[str]  # Capitalized words that it asks something about.
    options: frozenset[str]
    has_options: bool
    has_number: bool
    asks_about_kind: bool  # "What do they eat?"
    asks_about_quote: bool  # "Who said it?"
    asks_existence: bool
    asks_which_of_them: bool
    is_perceptual: bool  # Any remark on the scene bears on its answer.
    refers_back: bool
    refers_to_person: bool
    needs_working: bool  # Numbers near it are its inputs.
    needs_context: bool  # It asks for advice, a cause or a prediction, which the picture alone may not settle.
    wants_action: bool
    wants_color: bool
    wants_identity: bool
    wants_judgement: bool
    wants_name: bool  # Unlike `wants_identity`, not "What is it doing?".
    wants_number: bool
    wants_outcome: bool
    wants_place: bool
    wants_time: bool
    wants_writing: bool
    wants_yes_or_no: bool

    @classmethod
    def of(cls, asks: list[Tokens], options: list[Tokens]) -> "Question":
        tokens = [token for ask in asks for token in ask]
        said = words(tokens)
        counted = [tokens[i + 1 : i + 4] for i, word in enumerate(said) if word in ("many", "count", "number")]
        wants_number, holds_number = wants.ASKS_FOR_A_NUMBER.occur_in(tokens), has_number(tokens)
        needs_working = wants.WORKING.occur_in(tokens) or (holds_number and wants_number)
        needs_working |= (holds_number or wants_number) and wants.WORKING_WITH_NUMBERS.occur_in(tokens)
        wants_identity = any(wants.ASKS_WHAT_IT_IS.occur_in(ask) for ask in asks)
        wants_yes_or_no = any(wants.ASKS_YES_OR_NO.at_start(ask, framing.PREAMBLES.skip(ask)) for ask in asks)
        wants_time = wants.ASKS_FOR_A_TIME.occur_in(tokens)
        asks_existence = wants_yes_or_no and wants.ASKS_FOR_EXISTENCE.occur_in(tokens)
        is_own_case = not {"my", "our"}.isdisjoint(said) and not (asks_existence or wants_identity)
        has_pronoun = not v.BACK_REFERENCES.isdisjoint(said)
        return cls(
            stems=frozenset(content_stems(tokens)),
            counted=frozenset(stem for things in counted for stem in content_stems(things)),
            names=frozenset(t.word for ask in asks for t in ask[1:] if t.text.istitle() and "or" not in said),
            options=frozenset(stem for option in options for stem in content_stems(option[2:])),
            has_options=bool(options),
            has_number=holds_number,
            refers_back=has_pronoun and not wants_time,  # The "it" of "What time is it?" refers to nothing.
            refers_to_person=not {"he", "she", "him", "her", "his"}.isdisjoint(said),
            needs_working=needs_working,
            needs_context=is_own_case or any(wants.ASKS_FOR_ADVICE.occur_in(ask) for ask in asks),
            wants_action=wants.ASKS_FOR_AN_ACTION.occur_in(tokens),
            asks_about_kind=any(wants.ASKS_ABOUT_A_KIND.at_start(ask) for ask in asks),
            asks_about_quote=any(wants.ASKS_ABOUT_A_QUOTE.occur_in(ask) for ask in asks),
            asks_existence=asks_existence,
            asks_which_of_them=not options and any(wants.ASKS_WHICH_OF_THEM.at_start(ask) for ask in asks),
            is_perceptual=wants_identity or wants_yes_or_no or any(map(wants.ASKS_WHAT_IS_SEEN.occur_in, asks)),
            wants_color="color" in said or "colors" in said,
            wants_identity=wants_identity,
            wants_judgement=circumstances.JUDGEMENTS.occur_in(tokens),
            wants_name=any(wants.ASKS_FOR_A_NAME.occur_in(ask) for ask in asks),
            wants_number=wants_number,
            wants_outcome=any(circumstances.OUTCOMES.occur_in(ask) for ask in asks),
            wants_place="where" in said,
            wants_time=wants_time,
            wants_writing=any(wants.WRITING_TASKS.at_start(ask, framing.PREAMBLES.skip(ask)) for ask in asks),
            wants_yes_or_no=wants_yes_or_no,
        )
