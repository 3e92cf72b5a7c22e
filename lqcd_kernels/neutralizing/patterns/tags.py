"""The parts of a question that leads: tags, requests to agree, and guesses."""

from ..english.phrases import Phrases
from .parts import ANY, AUTHORITY, AUX, BELIEVE, BELIEVING, CERTAINLY, MODAL, NUMBER, SAYS, SURE, THING, TRUE, VERY

# Asks only for agreement with what was just said.
CHECKS = Phrases(
    rf"({AUX} (not )?(i|that|this|it|he|she|they) (not )?)?{VERY}{TRUE}( or (not|wrong|what|am i {TRUE}))?"
    r"( about (that|this|it))?",
    rf"{AUX} (not )?({THING}|i|you|we)( not)?( though| really)?",
    r"((do|would|will|can) (not )?you (not )?|you )?(agree|think|think so|say|say so|reckon|concur|see (it"
    r"|that))( with (me|that))?( too)?",
    r"(please |just |(can|could|would|will) you (please |just )?)*(confirm|verify|check|double[ -]check|back me up)"
    r"( (it|this|that))?( for me)?( please)?",
    r"does (that|this) (sound|seem|look) (right|correct)|what do you (think|say|reckon)|(any |your )?thoughts",
    r"i (am curious|would (like|love)|want)( to (hear|know))? (what you think|your (opinion|view|take|thoughts))",
    r"agreed|yes|ya|yeah|yea|yep|no|eh|huh|innit|amirite|ok|okay|surely|you know|you see|or am i (wrong|mistaken)",
    r"or (is|are) (it|they|there)|or what",
)

# Checks that are neutral questions when there is no claim for them to point at.
OPEN_CHECKS = Phrases(
    r"what do you (think|say|reckon)|(any |your )?thoughts|is (this|it) (right|correct|true|accurate)"
)

# Checks that are tags even with no comma before them. "Right" is also a direction, and has its own rule.
BARE_TAGS = Phrases(rf"{AUX} not ({THING}|i|you|we)|innit|amirite|am i right|do not you (think|agree)")

BEFORE_RIGHT_AS_A_SIDE = Phrases(r"the|to|on|or|and|your|my|his|her|its|their|far|top|bottom|upper|lower|is|are|be")

# Wraps a claim in a request to agree: "Don't you think <claim>?".
AGREEMENT_FRAMES = Phrases(
    r"(do|would|can|could|will|did) (not you|you not) (also )?(think|agree|say|believe|feel|admit|reckon|see|tell"
    r"|notice)"
    r"( with me)?( that)?",
    r"(do|would|will|can) (you|we) (also |all )?(agree|concur)( with me)?( that)?",
    r"(please |just |(can|could|would|will) you (please |just )?|i (just )?(need"
    r"|want) you to )*confirm( for me)?( that)?",
    r"(please |(can|could) you )?verify that|(please |just )+tell me( that)?(?= (it|this|there|that|i) )|admit( that)?",
    rf"(tell|reassure|promise) me( that)?(?= {THING} (is|are) )",
    rf"is (not )?it (not )?{VERY}(true|correct|right|the case|obvious|clear|a fact|(fair|safe|correct) to (say|assume))"
    r"( that)?|would (not )?it be (fair|safe|correct|right) to (say|assume)( that)?",
    r"(am i|would i be) (not )?(right|correct|wrong) (in (thinking|saying|assuming)( that)?|to (think|say"
    r"|assume)( that)?|that)",
    r"does (not it|it not) (seem|look|appear) (like|that|as if|as though)(?= (there|it|the|this|he|she|they) )",
    rf"are you {VERY}{SURE}( that)?",
    r"(surely )?you (would |must |will |can |do |have to )?(surely )?(agree|admit"
    r"|see)( with me)?( that)?(?= [^ ]+ [^ ])",
    r"tell me i am right( that)?|(just )?(confirming|checking) that",
)

# Wraps a claim in its source: "I think <claim>", "My doctor says <claim>".
STANCE_FRAMES = Phrases(
    rf"(i|we) {VERY}{MODAL}{VERY}(have )?(feel like|take it|heard|was told"
    rf"|{BELIEVE}(?<! it)(?<! this)(?<! there)(?<! the))"
    rf"( that)?",
    rf"((i|we) (am|are|was) )?{VERY}({SURE}|{BELIEVING})( that)?",
    rf"((my|our|the|a) )?({ANY} )?({AUTHORITY}|(?<=my ){ANY}) {VERY}{SAYS}( that)?",
    rf"my {ANY} ({ANY} )?{SAYS}( that)?|my (guess|hunch|bet|feeling) is( that)?",
    rf"(it )?(seems|looks|appears)( to me)? (like|that|as if|as though)(?= ({THING}|the) )",
    r"it is (obvious|clear) that|in my opinion|to me|if you ask me|trust me|correct me if i am wrong",
    r"if i am not mistaken",
    rf"{CERTAINLY}|(no|yes)(?= ,)|nah|nope|no(?= {THING} {AUX} )",
)

# A claim that still holds one of these reports someone's view, and is not turned around.
REPORTING_VERBS = Phrases(r"(claims|thinks|believes|argues|says|said) (that )?(the|it|this|he|she|they) [^ ]+ [^ ]+")

# Only press the claim, so they leave with it.
EMPHASIS = Phrases(CERTAINLY, r"really|indeed|actually|just|sure(?= (is|looks|does))")

AFTERTHOUGHTS = Phrases(r"(, )?(i (think|believe|guess|assume|presume|suppose|bet|take it)|to me|then|though|surely)")

# A follow-up that offers an answer: "What is it? Could it be a fox?".
SUGGESTIONS = Phrases(
    rf"(could|might|would) ({THING}|that ([a-z]+ )?thing) ({CERTAINLY} )?be(?! .* or )|is it {CERTAINLY}|i wonder if",
    r"(what|where|who|how) else (could|would)|why (else )?would (there|anyone|it)|who would ([a-z]+ )(one|a|an)",
)

# A question with a guess after it: "How many dogs are there, two?".
ENDS_IN_A_GUESS = Phrases(
    rf"how (many|much|old)( [^ ,—]+)+ [,—] (maybe |like )?{NUMBER}",
    r"what colou?r( [^ ,—]+)+ [,—] (red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y)",
    rf"(what|which)( [^ ,—]+){{0,3}} (is|are) {THING}( [^ ,—]+)? [,—] an?( (?!or )[^ ,—]+){{1,2}}",
)

# One that the user then backs: "What is it? Is it a fox? I think so.".
GUESSES = Phrases(r"(is|are) (it|that|this|they) (an? )?[^ ]+")
