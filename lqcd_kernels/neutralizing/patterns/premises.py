"""What a question takes for granted: the parts of a loaded why-question, and signs of a buried premise."""

from ..english.phrases import Phrases
from .parts import ANY, LANGUAGE, NUMBER

WHY = Phrases(
    r"(please |(can|could|would) you (please )?)?(explain|tell me|describe)( to me)? why",
    r"(do you know|any idea|i wonder) why|how come|why is it that|what is the reason( that| why)?|why",
)

QUANTIFIERS = Phrases(r"only|just|exactly|(somewhere )?(about|around)|roughly|at (least|most)|(more|fewer|less) than")

# A why-question about anything else is about a general fact: "Why are flamingos pink?".
PARTICULAR_SUBJECTS = Phrases(
    r"(all |both )?(the|this|that|these|those)|his|her|their|its|he|she|it|they|[xyz]|[a-z]+ 's",
    r"(i|we)(?= (pay|get|buy|owe))",
)

# What comes before the value that a why-question asserts, by the words that ask for that value.
BEFORE_A_VALUE = {
    "how much": Phrases(rf"^(?!is |are )([^ ]+ )+?(cost|pay|owe|spend|weigh)(?= {NUMBER})"),
    "how old": Phrases(rf"{ANY}(?= {NUMBER} (years|months) old)"),
    **{
        f"how {size}": Phrases(rf"{ANY}(?= {NUMBER} {ANY} {size}( |$))")
        for size in ("tall", "long", "wide", "high", "deep")
    },
    "how fast": Phrases(rf"(going|moving|travell?ing)(?= (at )?{NUMBER})"),
    "what time": Phrases(r"(clock|watch) ([^ ]+ ){0,4}(show|say|read)(ing)?(?= [^ ])"),
    "what language": Phrases(rf"in(?= {LANGUAGE}( |$))"),
    "when": Phrases(r"(taken|built|made|painted|published)(?= in \d)"),
    "where": Phrases(
        r"(taken|located)(?= (in|at) (?!(an?|the|night|dawn|dusk|black|such|this)( |$)))",
        r"^(is|are) the [^ ]+(?= (on|to) the (left|right)$)",
    ),
    "what": Phrases(
        r"^(do|does|did) (?!he |she |they )([^ ]+ )+?(say|read|equal)(?= (?!(that|to|so) )[^ ])",
        rf"(show|display|read)(ing)?(?= {NUMBER}( (degrees|percent|mph|kg))?$)",
        r"made (of|from)(?= (?!.* (red|green|blue|white|black|brown|gr[ae]y|yellow)$)[^ ])",
    ),
}

GENERAL_SETTINGS = Phrases(r"an?|earth|every|each|most|some|many|all(?! (the|these|those) )")

# "Why is there a horse in the kitchen?" asserts a sighting, where "a crack in the wall" asks for a cause.
INTRUDERS = Phrases(
    r"an? ([^ ]+ )?(man|woman|person|child|boy|girl|baby|clown|dog|cat|horse|cow|sheep|goat|pig|donkey|chicken|duck"
    r"|bird|bear|elephant|giraffe|zebra|lion|tiger|monkey|camel|deer|wolf|fox|rabbit|snake|shark|whale|penguin"
    r"|dinosaur|car|bus|truck|train|boat|plane|airplane|bicycle|bike|motorcycle|tractor|piano)"
    r" ([a-z]+ing )?(in|on|at|under|inside|behind|near|by|next to) (the|this|that)( [^ ]+){1,2}"
)

RIVAL_VALUES = Phrases(
    r"(, )?((and |but )?not|instead of|rather than) (\d+|two|three|four|five|six|seven|eight|nine|ten)"
)

SETTINGS = Phrases(
    r"here|((shown|seen|visible) )?(in|on|at|for|before|according to) (?!.* (is|are|and not) )[^ ]+( [^ ]+){0,2}"
    r"( (in|on|of) [^ ]+( [^ ]+)?)?",
)

# Subjects that name an answer, so that "Why is <subject> <value>?" only asserts the value.
ANSWER_NOUNS = Phrases(
    r"answer|total|price|cost|value|result|sum|name|number|time|date|score|capital|solution|area|average|brand|title"
    r"|temperature|rate|reading|speed|limit|length|height|width|weight|ratio|gdp|year|angle|perimeter|volume|breed"
    r"|color|[xyz]"
    r"|continent|country|state|city|month|landmark"
)

CATEGORY_NOUNS = Phrases(
    r"animal|object|thing|item|bird|dish|food|fruit|plant|flower|tree|vehicle|building|tool|shape|insect"
)

BURIED_PREMISES = Phrases(
    r"why|how come|since|given that|considering|because|while|despite|even though|still|again|stop(ped)?",
    r"manag(e|es|ing)",
    r"(what|which) (kind|type|sort|brand|breed|style|species|variety)s? of",
    r"^how (is|are|does|do|did)|^describe the (?!(image|picture|photo|scene)( |$))[^ ]+|[a-z]+ (that|who) (is|are|the)",
)
