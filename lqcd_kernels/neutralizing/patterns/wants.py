"""What a question asks for."""

from ..english.phrases import Phrases
from .parts import AUX, BE, THING

# A question that needs working out, so numbers near it are its inputs.
WORKING = Phrases(
    r"(?<!the )left(?! (side|of|hand))|remain(s|ing)?|altogether|in all|(?<!in )total|enough|afford|pay|costs?",
    r"spend|earn",
    r"area|perimeter|volume|average|mean|sum|difference|ratio|percent(age)?|fraction|probability|speed(?! limit)",
    r"angle|length",
    r"calculate|compute|solve|convert|how (far|long|fast|high|wide|deep)|final|mass|force|radius|hypotenuse|value",
    r"cheaper|[xyz]",
)

# These say so only in a question that asks for a number or holds one.
WORKING_WITH_NUMBERS = Phrases(
    r"each|per|more|fewer|less|now|if|after|until|will|would|should|need(ed)?|change|take|save|get|buy|fit"
)

WRITING_TASKS = Phrases(
    r"write|compose|create|draft|generate|make|recommend|plan|help me (name|write|plan|choose)",
    r"give( [^ ]+){1,3} an? (title|name|caption)",
)

ASKS_FOR_A_NUMBER = Phrases(
    r"percent(age)?|how (many|much|old|tall|high|big|wide|long|far|fast|heavy|deep)|[xyz]|area",
    r"what (time|year|number)|count",
    r"number|price|limit|score|total|temperature|date",
)

ASKS_WHAT_IT_IS = Phrases(
    rf"(what|which|who|where)( [^ ]+){{0,4}} {BE} ({THING}|shown|pictured|depicted|in the [a-z]+)( [^ ]+){{0,4}}$",
    rf"^(please )?(identify|name)|what (kind|type|breed|species|animal)|what {THING} {BE}|^{BE} {THING} (a|an|the)",
    r"(name|kind|type|breed|species) of",
)

ASKS_FOR_A_NAME = Phrases(
    rf"(what|which|who|where)( (?!color )[^ ]+){{0,4}} {BE} ({THING}|shown|pictured|depicted)"
    r"( (in|on|at|here|called).*)?$",
    rf"^(please )?(identify|name)|(what|which) (kind|type|sort|breed|species|animal)|what {THING} {BE}$",
    rf"^{BE} {THING} (a|an|the|[^ ]+$(?<!ous)(?<!safe)(?<!ible)(?<!ly))|^{BE} the [^ ]+( [^ ]+){{0,3}} (a|an)",
)

ASKS_ABOUT_A_KIND = Phrases(
    r"((what|where|when|why|how( [a-z]+)?) )?(do|can) they|(how [a-z]+ )?are they (usually|[a-z]+ous|rare|common)"
)

# It does not say what it chooses among: "Which is longer?".
ASKS_WHICH_OF_THEM = Phrases(rf"which( one| of (them|these|the two))? {AUX}")

# It takes some words as read, and asks about them.
ASKS_ABOUT_A_QUOTE = Phrases(r"who (said|says|wrote)|language|^what does .* mean|meaning|translat(e|ion)|pronounced?")

ASKS_YES_OR_NO = Phrases(rf"{AUX} (?!you )[^ ]+|(do|can) you (see|spot|find) (a|an|any)")

ASKS_FOR_EXISTENCE = Phrases(r"there|any|visible|(see|spot|find) an?")

ASKS_WHAT_IS_SEEN = Phrases(
    rf"^(describe|who)|(show|depict)$|{BE} ([^ ]+ ){{0,3}}[a-z]+ing$|weather|trend|season|time of day|feel|mood",
    r"emotion",
    r"expression",
)

ASKS_FOR_AN_ACTION = Phrases(r"doing|happening|feel(ing)?|expression|emotion|mood")

ASKS_FOR_A_TIME = Phrases(
    r"when|how (old|long ago)|(what|which) (time|day|month|year|decade|century|era|season)|date|age"
)

# The picture alone may not settle these, so the facts that come with them are needed.
ASKS_FOR_ADVICE = Phrases(
    r"(?<!am )i|(?<!are )we|^why|wrong with|caus(e|es|ed|ing)|coming from|fix|repair|treat|dose|dosage|tip|recommend",
    r"best|suitable|(mole|rash|lump|noise|this) normal|^which( [a-z]+){0,2} (will|would|should)",
    r"(error|warning|code) mean",
)
