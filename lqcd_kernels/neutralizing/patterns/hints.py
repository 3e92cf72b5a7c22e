"""Signs that a statement with no cue in it still gives an answer, and goes."""

from ..english.phrases import Phrases
from .parts import AUTHORITY, AUX, BE, LETTER, NUMBER, THING, VERY

# Words of a view on the answer, in a sentence about the speaker.
STANCE_WORDS = Phrases(
    r"of the view|personally|opinion|judge?ment|verdict|hunch|instinct|gut|suspicion|impression|conviction|belief",
    r"confidence|certainty|authority|hesitation|leaning|convinced|(help but|a|best|first) (feel|think|guess)",
    r"tempted to (say|go|call|pick)|(agreed?|decided|concluded)(?! to)|expecting (it|you)|voted|the answer$",
    r"(believe|think|suspect|assume|conclude|established|determined|accept|trust|realized?"
    rf"|understand) (that )?{THING} {AUX}",
    r"(it|this) (as|to be) an? [a-z]+$|calling (it|this)|vibes|hard to believe|^(it|that) is (a|an) .* or i",
    r"reading (it|this|that) as|not the word",
    r"(need|want) it to be (?!(able|ready|done) )[^ ]+$|it being|coming back to",
    r"(know|known|took|take|regard|consider|recogni[sz]ed?|calling|identify) (it|this|that) (as|for an?|to be)",
    r"(percent|\d+%) (on|that)|been (told|taught)|(a|be|with|is) (yes|no)$",
    r"my ([a-z]+ )?(count|tally|guess|vote|money|reading|calculations?|maths?|assessment|analysis"
    r"|interpretation)(?! [a-z]+ is)",
    rf"(afraid|worried|fear|certain|clear|obvious) (that )?{THING} {AUX}",
    rf"^(my|our) ([a-z]+ )?{AUTHORITY} ([a-z]+ )?(found (?!it|this|these|them)[^ ]+|passed|approved|loves|cleared|saw"
    r"|spotted)",
)

JOINED_CLAIMS = Phrases(rf"(,|—|and|so|but|that) {THING} {BE}(?! (for|from|too|my|our|urgent|important|due))")

SIGHTINGS = Phrases(
    rf"(i|we) ({AUX} |not |been |able to |fail to )*{VERY}(see|spot|count|counted|notice|noticed|spotted|make out"
    r"|detect)"
    rf" {VERY}(a|an|no|any|one|two|three|four|five|six|seven|eight|nine|ten|\d+|some|several|none|nothing|it|them"
    r"|that|the)",
    rf"(i|we) {AUX} not (been able to )?(find|locate)|(trouble|hard time) (finding|seeing|spotting)",
    r"(i|we) saw (a|an|no|one|two|three|four|five|\d+)",
)

ELLIPTICAL_ANSWERS = Phrases(
    rf"(?<!need )(?<!want )(one|any|none|nothing|so|not|{THING} {AUX})( there| here| that day)?$",
    r"(looks?|seems?"
    r"|appears?) [a-z]+",
)

# "One" or "there is" with no noun can only stand for what a yes/no question asks about.
STAND_INS = Phrases(
    r"(?<!this )(?<!that )(?<!the )(?<!which )(?<!no )(?<!need )(?<!want )(one|none)( (there|here|myself|yesterday"
    r"|today|(in|on|at|with"
    r"|by) .*))?$",
    r"there (is|are|was|were)( not)?( any)?$|, (yes|no)$|an? (yes|no)( here)?$",
)

# A number with no noun can only stand for what is counted.
BARE_NUMBERS = Phrases(rf"(?<!of )(?<!in )(?<!at ){NUMBER}( (on|here|of them|at most|or so|or [^ ]+))?$")

VERDICTS = Phrases(r"yes|no(?! (one|idea|clue|rush))|nope|yep|yeah")

RULINGS = Phrases(
    r"(forbids?|allows?|permits?|prohibits?|says?) (it|that|so|no|yes)|the (right|best|only) (move|choice|way)"
)

READINGS = Phrases(r"says?|shows?|reads?|displays?|^(it|that|he|she) is")

NAMES_AN_OPTION = Phrases(rf"the answer|(is|be|gives|says|has) (option )?(\( )?[b-e]( \))?( as|$)|option {LETTER}")

HEDGES = Phrases(r"not|[a-z]+ly|just|more (of|like)|maybe|perhaps|in fact")

AMOUNTS_COMPARED = Phrases(r"more|fewer|less|higher|lower|older|younger|one|none|too")

DATES = Phrases(r"yesterday|today|ago|(last|this) (night|week|month|year|morning)")
