"""What a picture cannot show, and the questions that turn on it."""

from ..english.phrases import Phrases
from .parts import AUTHORITY, BE, NUMBER, VERY

_SPAN = r"(seconds?|minutes?|mins?|hours?|days?|nights?|weeks?|months?|years?|ages|while|decades?)"
_DAY = r"((mon|tues|wednes|thurs|fri|satur|sun|week|holi)days?|weekends?|tomorrow|tonight|christmas|easter)"
_MONTH = r"(january|february|march|april|june|july|august|september|october|november|december)"

# When something happens, and for how long.
TIMES = Phrases(
    rf"(for|in|within|after|over|every|all|past|last|next) ([^ ]+ ){{0,3}}{_SPAN}|{_SPAN} (old|ago|now|later)",
    rf"{_DAY}|{_MONTH}|overnight|yesterday|recently|lately|earlier|daily|weekly|twice|sometimes|suddenly|anymore",
    rf"\d[^ ]*[ap]m|\d[^ ]* ([ap]m|[ap]\.m\.|o'clock)|\d+:\d\d|at (night|noon|midnight)|(he|she) (is|turns) {NUMBER}$",
    r"(this|last|every|in the) (morning|afternoon|evening|spring|summer|autumn|fall|winter)|(right|by) now|now$",
    r"(has|have|had) (not |never |only |just |already )?been(?! (confirmed|verified|established|proven|shown))",
    r"used to|(keeps?|kept|started|stopped|began) [a-z]+ing|(gets?|getting|got) (worse|better|bigger)|(when|if) (i|we)",
)

# What the speaker did to the thing, as against looking into it.
HANDLING = Phrases(
    r"(i|we) (have |had |just |only |already |accidentally |never )*(picked|got|dropped|opened|washed|left|kept|planted"
    r"|cooked|baked|froze|frozen|stored|cut|broke|broken|spilled|painted|installed|replaced|repaired|inherited|grew"
    r"|watered|fed|wore|worn|used|cleaned|moved|charged|borrowed|rented|adopted) (it|this|them|these|him|her)"
)

# Says what day it is, which answers no question about a time.
TODAY = Phrases(rf"(today|tomorrow|it) is (a |an )?([^ ]+ )?{_DAY}$")

# What other senses tell, how a thing behaves, and what it is for.
UNSEEN = Phrases(
    r"(smell|stink|taste|itch|hurt|ache|sting|throb|buzz|hum|rattle|squeak|click|leak|drip|wobble|weigh)(s|e?d|ing)?",
    r"itchy|painful|painless|sore|tender|numb|fever|pain|noises?|noisy|odou?r|symptoms|to the touch|sticky|slimy",
    rf"feels? {VERY}(soft|hard|warm|hot|cold|damp|wet|dry|rough|smooth|heavy|light|loose|firm|fine|sick|dizzy)",
    r"(will|does|do) not (start|turn|open|close|charge|boot|drain|stop|eat|drink|move|come|go|fit|connect|respond)",
    r"(gets?|needs?) ([a-z]+ ){0,2}(sun|sunlight|light|water|shade)|faces (north|south|east|west)",
    r"^(?!i )[^ ]+ ([^ ]+ )?(did|does|do|could) not (know|say|tell)$",
    r"(about|roughly) the size|magnet(ic)?|(asking|wants|quoted|charged)( me| us)? [$£€]? ?\d[^ ]*",
    rf"(minus|below) ({NUMBER}|zero|freezing)|{NUMBER} (degrees )?outside",
    r"allergic|allerg(y|ies)|pregnant|diabetic|vegan|vegetarian|vaccinated|neutered|spayed|budget|deadline|warranty",
    rf"{BE} (for|due|meant for|supposed to)|(a|an) (gift|present|rental|heirloom|rescue|stray)",
    r"second-?hand|belonged to",
)

# Told in the past tense, and still only a view or a name for the thing.
PAST_VERDICTS = Phrases(
    rf"^(?!(it|he|she) )([^ ]+ ){{0,3}}({AUTHORITY}|[a-z]{{3,}}(er|or)s?|machine|[a-z]+ology)"
    r" (?!(was|were|had|went|came) )[a-z]+",
    r"^[^ ]+ (was|were)( not)?( (an?|the)( [^ ]+)?)?( [^ ]+)?$|(it|this|that) as|(decided|established|ruled)",
    r"^there (was|were|never)|miles off",
)

# Questions that the picture alone does not settle, whoever asks.
JUDGEMENTS = Phrases(
    r"safe|unsafe|dangerous|serious|harmful|toxic|poisonous|edible|worry|worried|worrying|concern(ing|ed)?|urgent",
    r"legal|allowed|permitted",
    r"(still|any) good|(ok|okay|alright|suitable|appropriate|enough|legal|allowed|ready|good) (to|for)|infected|worth",
    r"gone (bad|off)|(go|goes|work|works) (with|for)|match(es)?|fit|fair|(a good|a bad) (deal|price|idea|buy)|needs?",
)

# Questions about what follows from a state of affairs.
OUTCOMES = Phrases(
    r"^(which|who) (?!(is|are|was|were) )([^ ]+ ){0,3}(lights?|glows?|flows?|moves?|turns?|wins?|goes|go|yields?|lit)",
    r"^(will|would)|^(which|how|who)( [^ ]+){0,4} (will|would|should|must)|right of way|happens? to|flows?",
)

# Says how the question comes out.
RULINGS = Phrases(
    rf"{BE} {VERY}(fine|ok|okay|safe|unsafe|harmless|dangerous|deadly|normal|benign|nothing|allowed|legal|illegal)",
    rf"{BE} {VERY}(edible|toxic|poisonous|fresh|spoiled|rotten|healthy|good|bad|perfect|genuine|real|worthless)",
    r"fakes?|replica|forgery|counterfeit|bargain|rip-?off|scam|(is|are) (just|only)|nothing to|signed off|will$",
)

# A view of the speaker's own case, or an order that the speaker was given.
OWN_CASE = Phrases(
    r"(think|guess|believe|suspect|afraid|sure|says?|said|thinks|claims|told (me|us)) (that )?(i|we) "
    rf"(?!{VERY}(can |do |did |have |am |are |was )?(not )?"
    r"(see|saw|seen|seeing|count|spot|know|right|wrong|get|got \d))[^ ]+",
    r"(told|tells|asked|advised|wants?) (me|us) (not )?to(?! (say|pick|choose|answer))",
)

# Liking or pity, which answers nothing.
FEELINGS = Phrases(r"cute|adorable|lovely|sweet|beautiful|gorgeous|pretty$|funny|ugly|scary|cool|amazing|love|poor")
