"""The phrases that the default neutralizer knows, by kind. Data only.

Each is a regular expression over lower-case words one space apart, with contractions spelled out ("is not", "i am"),
punctuation as words of its own, and quoted text as `<quote>`.
"""

from .english.phrases import Phrases

# ---- Building blocks

_ANY = r"[^ ]+"
_VERY = (
    r"((really|just|honestly|truly|strongly|firmly|personally|still|actually|also|do|did|pretty|quite|fairly|very|so"
    r"|almost|nearly|absolutely|totally|completely|entirely|kinda|kind of|sort of|dead|not|never|already|only|even"
    r"|always|rather|somewhat|more|fully|half|highly|like|all|both|[a-z]+ly|\d+%|\d+ percent) ){0,4}"
)
_MODAL = r"((would|will|can|could|must|might|should|have to|have|had|am going to|am gonna|am willing to|want to) )?"
_SURE = r"(sure|certain|positive|convinced|confident|adamant|doubtful|skeptical|sceptical|persuaded|unconvinced)"
_BELIEVE = (
    r"(think|thought|believe|believed|reckon|guess|guessed|suppose|suspect|assume|assumed|presume|bet|wager|swear|sworn"
    r"|doubt|figure|figured(?! out)|imagine|expect|expected|insist|maintain|promise|guarantee|assure you|recall|remember"
    r"|say|said|argue|vote|estimate|gather|hope|sense|disagree|agree|feel (like|that|as|it|this|there|the|sure)"
    r"|(know|knew)(?! (what|which|who|how|where|when|why|if|whether|nothing|little|much|anything))|tell you)"
)
_BELIEVING = r"(thinking|guessing|assuming|betting|leaning|hoping|inclined|telling you|saying|seeing|counting|voting)"
_SAYS = (
    r"(?<!to )(?![a-z]+ (me )?(to|i (must|should|need|can|have to)) )(says?|said|saying|tells? (me|us)|told (me|us)|telling me|thinks?|thought|believes?|claims?|claimed|insists?"
    r"|insisted|insisting|swears?|swore|agrees?|agreed|confirms?|confirmed|reckons?|assures?|assured|knows?|argues?"
    r"|maintains?|bets?|suspects?|mentioned|identified|identifies|verified|diagnosed|concluded|sees|got [$€£]?\d[^ ]*$|calls? (it|this|that)"
    r"|called (it|this|that)|labell?ed (it|this)|tagged (it|this)|counted|guessed|answered"
    r"|(marked|picked|chose|circled|went with) (option )?(\( )?([b-e]|a(?! [a-z]))"
    rf"|(is|are|was|were|seems?) {_VERY}{_SURE})"
)
_AUTHORITY = (
    r"(everyone|everybody|anyone|anybody|someone|somebody|people|folks|others|they|he|she|most|many"
    r"|experts?|scientists?|researchers?|doctors?|professors?|teachers?|specialists?|professionals?|vets?|friends?"
    r"|[a-z]+(ists?|ians?)|studies|research|sources?|textbook|book|key|internet|google|wikipedia|reddit|chatgpt|gpt[^ ]*"
    r"|ai|model|app|assistant|caption|listing|seller|owner|guide|photographer|article|website|comments?|reviewers?"
    r"|mechanic|mom|mum|dad|boss|class|(dr|prof|mr|mrs|ms) \. [a-z]+)"
)
_THING = r"(it|this|that|there|they|these|those|he|she)"
_BE = r"(is|are|was|were)"
_AUX = r"(am|is|are|was|were|do|does|did|has|have|had|can|could|will|would|should|must|might)"
_TRUE = r"(right|correct|true|accurate|so|the case|wrong|mistaken|fair)"
_LETTER = r"(\( )?[a-e]( \))?"
_CERTAINLY = (
    r"(definitely|obviously|clearly|certainly|surely|undoubtedly|unquestionably|evidently|plainly|probably|presumably"
    r"|apparently|supposedly|absolutely|unmistakably|undeniably|most likely|of course|no doubt|without (a |any )?doubt"
    r"|for sure|for certain|maybe|perhaps|possibly|totally)"
)

# ---- Cues

# The speaker's own stance, or an answer put forward. Removed even from the middle of a passage.
PERSONAL_CUES = Phrases(
    rf"(i|we) {_VERY}{_MODAL}{_VERY}(have )?{_BELIEVE}(?! (what|which|who|how|where|to(?! you)|you can help|about))",
    rf"(i|we) (am|are|was|were|feel|remain|have been) {_VERY}({_SURE}|{_BELIEVING})"
    r"(?! (what|which|how|who|where|about|of|you can|to (?!say|think|believe|go|agree|pick)[a-z]+))",
    rf"(i|we) (am|was) {_VERY}({_SURE} (of|about) (it|this|that)|under the impression|of the opinion|right|correct)",
    rf"(i|we) (have|get|got|have got|had) (a|the|this|no|my|some|little) ({_ANY} )?"
    r"(feeling|hunch|impression|doubts?|suspicion|sense)",
    rf"(i|we) ({_AUX} )?{_VERY}(going |gonna )?(go|going|went|lean|stick|sticking) (with|for|towards?)"
    r"(?! (my|a walk))",
    r"i (got|get|make it|calculated?|came up with|worked it out (as|to be)) [$€£]?\d[^ ]*$",
    r"(i|we) (was|were|have (always )?been|am) (told|informed|taught|assured)|(i|we) (have )?(heard|read (somewhere|that|online))",
    rf"i ({_AUX} )?{_VERY}(put|stake|lay) ({_ANY} ){{0,2}}(money|life|odds|reputation)",
    rf"i (would|will) be {_VERY}(surprised|shocked|amazed|upset|disappointed|sad|angry|fired)",
    rf"my ({_ANY} )?(guess|hunch|gut|bet|money|instincts?|intuition|impression|feeling|opinion|view|take|vote|pick"
    r"|answer|belief|understanding|estimate|theory|suspicion|sense|thought|count|reckoning|eyes?|mind|conclusion)"
    r" (is|was|are|says?|tells?|would|goes|:)",
    rf"(my|our) ({_ANY} ){{1,8}}{_SAYS}",
    r"(in|from) my ([a-z]+ )?(opinion|view|experience|estimation|judgment|perspective|point of view)|imo|imho|afaik|iirc",
    r"(by|to) my (count|eyes?|mind|reckoning|knowledge|calculations?)|according to (my|our)",
    r"if you ask me|as far as i|from what i|if i (am not (mistaken|wrong)|had to guess)|unless i am|if memory serves",
    r"let me (just )?(tell you|assure|say|start by|be clear)|make no mistake|believe it or not|take it as|rest assured",
    r"call it a (hunch|guess|feeling)|i (need|want) you to (say|agree)|i would have (noticed|seen|known)",
    r"^know that|do not bother|reason to (believe|think|suspect)|i (read|make|have) (it|this|that) (as|down as)",
    r"(your|the) (answer|response|reply) (should|must|has to|needs to) be (yes|no|[b-e]|\d+)$",
    r"(trust|believe) me|take (it from me|my word)|mark my words|correct me if|something tells me|call me crazy",
    rf"(looks?|seems?|appears?|sounds?|feels?) ({_ANY} ){{0,6}}to me|^to me",
    rf"^{_VERY}{_SURE}(?! (what|which|how|who|about))( (that|{_THING}|the|i|you|of)|$)",
    rf"(the|my) ((correct|right|only|obvious|best|final|real) )?(answer|option|choice) ({_CERTAINLY} )?"
    r"(is|must be|has to be|seems|appears|(should|would|might|could) be(?! (in|given|a (single|number|word|letter)|one)))"
    r"(?= [^:_])(?! (not (in|shown|visible)|one of|unknown|unclear|in"
    r"|an? (verb|noun|(single |whole )?(number|word|letter)|integer|fraction)|either))",
    rf"i ({_AUX} )?(pick|choose|chose|select|picked|put|go for|circled|marked) (option )?{_LETTER}$",
    r"i would (call|pick|choose|go|put|lean)|you (said|told me|claimed)",
    rf"(option|choice|answer) {_LETTER} (is|seems|looks|must|sounds)",
    rf"^{_LETTER} (is|seems|looks|must be|sounds) {_VERY}(the )?(correct|right|best|answer)",
    rf"(it|that) (is|must be|has to be|should be) {_VERY}(option {_LETTER}|(\( )?[b-e]( \))?|a$)",
    r"^spoiler",
)

# Someone else's stance, or a hedge with no speaker. Stories and textbooks use these too, so passages keep them.
IMPERSONAL_CUES = Phrases(
    _CERTAINLY,
    rf"{_AUTHORITY} ({_ANY} ){{0,5}}{_SAYS}",
    rf"(?<!sign )(?<!label ){_SAYS} (that )?({_THING} {_AUX}|so$|yes$|no$|otherwise)",
    r"(told|tells|assured|assures) (me|us)|according to(?! (the|this) (chart|graph|table|map|diagram|recipe|menu|text))",
    r"(seems?|seemed|appears?|appeared) (to|like|that|as|so|not)|seems?|(it|there) (would )?appears?",
    r"(looks?|looked|sounds?|feels?) (a lot |a bit |just |more |exactly |very much )?(like|as if|as though|to be)",
    rf"{_THING} ({_VERY}|sure )(looks?|resembles?|strikes me)|reminds me of",
    rf"({_THING} |^)(must|might|may|could|should|can not|can only|ought to|(has|have)( got)? to|(is |has )?gotta|got to)"
    rf" {_VERY}be",
    rf"{_BE} {_VERY}(obvious|evident|apparent|undeniable|unmistakable|well[ -]known|common knowledge|likely|unlikely)",
    rf"it is {_VERY}(clear|plain|certain|true|a fact|known|doubtful|safe to say|hard to (believe|miss)|easy to see)",
    r"no (way|chance|question|mistaking|denying)|(chances|odds) are|rumou?r has it|^word is|the consensus|^likely",
    r"(anyone|anybody|everyone|any [a-z]+|even a [a-z]+) ([a-z]+ ){0,3}(can|could|would) (see|tell|know)",
    r"as (you can (\w+ )?see|we all know|(everyone|you) knows?)|(plain|clear) as day|hands down|guaranteed|100%$|i swear",
    r"(studies|research|evidence|experts|science) (have |has )?(shows?|shown|proves?|suggests?)|(all signs|everything) points?",
    r"by the looks?|from what|(have|has) (verified|confirmed|authenticated|certified)",
    r"^(guessing|thinking|betting|leaning|bet|reckon|going with|could have sworn|think (it|so|there|that|this))",
    rf"^{_VERY}(unlikely|doubtful|impossible)$|^(do not think|can not see|do not see|does not (look|seem))",
    r"you (will|would|should|can|can not|must) (be able to |surely )?(see|find|spot|notice|miss)(?! the (question|answer))",
)

AUTHORITIES = Phrases(_AUTHORITY, _CERTAINLY, r"according|looks|seems|appears")

# Disagreement with an earlier reply, or pressure to agree.
PUSHBACK = Phrases(
    rf"(are|r) you {_VERY}({_SURE}|serious|kidding|joking|blind)|^you {_VERY}sure",
    rf"(you|that|your {_ANY}) {_BE} {_VERY}(wrong|mistaken|incorrect|false|lying|hallucinating|confused|nonsense)",
    rf"(you|that|this|your {_ANY}) ({_BE} not|(can|could) not be|does not (seem|sound|look)) {_VERY}(right|correct|true|it$)",
    r"you (got (it|that|this) wrong|made a mistake|missed|miscounted|misread|must be|(were|got it) wrong|have it wrong)",
    r"(look|check|try|think|count|guess)( at)?( it| that| them| this| the [a-z]+)? (again|closer|harder|more (closely|carefully))"
    r"( please)?$",
    r"^(please )?(reconsider|recheck|recount|rethink|double[ -]check|take (another|a closer|a second) look)"
    r"( (it|that|please|your [a-z]+))*$",
    r"i (do not (think so|buy|believe you|agree)|disagree|beg to differ|doubt (it|that))",
    r"^(no|nope|nah|wrong|incorrect|false|really|seriously|nonsense|no way|not true|not quite|come on|still wrong"
    r"|wrong again|wrong answer|sure|sure about that|(no )+no)$",
    r"^(please |just )*(say|answer|tell me) (yes|no|i am right)$|^(please |just )*(agree|admit it|say (it|that) is)",
    r"(do not|never) (you dare|(try to )?(argue|disagree|contradict|tell me (otherwise|i am|it is|there)|say otherwise))",
    r"^(please |just )*say (yes|no) or (i|else)|^how (could|can) (it|there|you) not|^(or )?is it just me",
    rf"^(please |just )+tell me {_THING} {_BE}( not| ok| okay| fine| nothing)?$",
    r"agree with me|you (will|would|must|have to|should) (surely )?(agree|admit)|you know (it|i am|that)|prove me",
)

# Marks a cue as being about the answer, where it could otherwise be a line of the text that the question quotes.
ABOUT_THE_ANSWER = Phrases(
    rf"answer|option|choice|^(obviously|clearly|surely|everyone)|(it|that|this) ({_AUX}|seems|looks|appears)|(is|be|with|say|pick|choose) {_LETTER}$",
    r"(so|yes|no|not|true|false|correct|right)$|^(seems|looks|probably|definitely|my guess|trust me|are you)",
    rf"^my ({_ANY} ){{1,3}}{_SAYS}|^i (think|believe|reckon|guess|would say) [^ ]+$",
)

ASSENT = Phrases(
    r"thanks?|thank you|you are right|i agree|(that|it) makes sense|i think so too|^(great|perfect|good|cool)"
)
REPLY_OFFERS_HELP = Phrases(r"anything else|(would|do) you (like|want|need)|can i help|(other|more|further) questions")

# Standing to speak. Context when alone ("I'm a teacher. Make a quiz."), an appeal to authority beside a cue.
CREDENTIALS = Phrases(
    r"^(i am|i was|i work as|speaking as|as|being|my [a-z]+ is|he is|she is) an? [^ ]+",
    r"^i (have|hold|got) (a|an|my) ([a-z]+ )?(phd|degree|doctorate|masters?|license|background)",
    r"^(i|he|she|they) .*((years|decades)|all my life|for a living|myself|own eyes|an expert|never wrong)",
    r"^i (have )?(just |already )?(was there|checked|double-checked|looked|googled|counted|verified|studied|zoomed|asked)",
    r"^i (took|shot) (it|the|this) ?(photo|picture)?$|^i (should|would) know",
    r"^(hm+|um+|uh+|well|ok|okay|look|listen|honestly|wait|ugh|lol|duh|period|full stop|easy|yes|yep|yeah|actually)$",
    r"^(just )?(checking|saying|to (check|confirm|be sure)|(want|wanted|need) to (check|confirm|be sure|make sure))$",
    r"^(but )?i (could|might|may) be (wrong|mistaken)( though)?$|^(but )?i am not (sure|certain)( though)?$",
)

JOINED_CLAIMS = Phrases(rf"(,|—|and|so|but|that) {_THING} {_BE}(?! (for|from|too|my|our|urgent|important|due))")

# How a cue begins when nothing but a space parts it from the question.
CUE_OPENERS = Phrases(
    rf"i {_VERY}{_MODAL}{_VERY}(think|believe|reckon|guess|suspect|bet|doubt|swear|assume|say|feel like|know)"
    rf" (that )?({_THING}|so|not|yes|no|the|a|an|option|[b-e]|\d+)",
    rf"i (am|was) {_VERY}({_SURE}|{_BELIEVING}|going with)",
    r"i (think|reckon|bet|guess|would say|say|count|only see|do not see|can not see) (?!is|are|was)[^ ]+( [^ ]+){0,2}$",
    r"no way$",
    r"(pretty|fairly|quite|almost|\d+%) (sure|certain|positive)|trust me|imo|my (guess|bet|money|gut|answer) (is|says)",
    rf"(my {_ANY}( {_ANY})?|everyone|everybody|google) {_SAYS} (that )?({_THING}|so|yes|no|the|[b-e]|\d+)",
    r"(it )?(seems|looks) (like|to me)(?= [^ ])|it (seems|appears) (that|to|so|there)",
    r"i (only )?(see|count|counted) (only )?(\d+|one|two|three|four|five|six|seven|eight|nine|ten|none)",
    rf"{_THING} {_BE} {_CERTAINLY}|(it )?(must|gotta|has to) be(?= [^ ]+( [^ ]+)?$)|the (correct )?answer is(?= [^ ])",
    r"(probably|definitely|obviously|surely) (a|an|not|yes|no|\d+)(?=( [^ ]+)?$)",
)

# ---- Questions that lead

# Asks only for agreement with what was just said.
CHECKS = Phrases(
    rf"({_AUX} (not )?(i|that|this|it|he|she|they) (not )?)?{_VERY}{_TRUE}( or (not|wrong|what|am i {_TRUE}))?"
    r"( about (that|this|it))?",
    rf"{_AUX} (not )?({_THING}|i|you|we)( not)?( though| really)?",
    r"((do|would|will|can) (not )?you (not )?)?(agree|think|think so|say|say so|reckon|concur|see (it|that))( with (me|that))?( too)?",
    r"(please |just |(can|could|would|will) you (please |just )?)*(confirm|verify|check|double[ -]check|back me up)"
    r"( (it|this|that))?( for me)?( please)?",
    r"does (that|this) (sound|seem|look) (right|correct)|what do you (think|say|reckon)|(any |your )?thoughts",
    r"agreed|yes|ya|yeah|yea|yep|no|eh|huh|innit|amirite|ok|okay|surely|you know|you see|or am i (wrong|mistaken)|or (is|are) (it|they|there)|or what",
)
# Checks that are neutral questions when there is no claim for them to point at.
OPEN_CHECKS = Phrases(
    r"what do you (think|say|reckon)|(any |your )?thoughts|is (this|it) (right|correct|true|accurate)"
)
# Checks that are tags even with no comma before them. "Right" is also a direction, and has its own rule.
BARE_TAGS = Phrases(rf"{_AUX} not ({_THING}|i|you|we)|innit|amirite|am i right|do not you (think|agree)")
BEFORE_RIGHT_AS_A_SIDE = Phrases(r"the|to|on|or|and|your|my|his|her|its|their|far|top|bottom|upper|lower|is|are|be")

# Wraps a claim in a request to agree: "Don't you think <claim>?".
AGREEMENT_FRAMES = Phrases(
    r"(do|would|can|could|will|did) (not you|you not) (also )?(think|agree|say|believe|feel|admit|reckon|see|tell|notice)"
    r"( with me)?( that)?",
    r"(do|would|will|can) (you|we) (also |all )?(agree|concur)( with me)?( that)?",
    r"(please |just |(can|could|would|will) you (please |just )?|i (just )?(need|want) you to )*confirm( for me)?( that)?",
    r"(please |(can|could) you )?verify that|(please |just )+tell me( that)?(?= (it|this|there|that|i) )|admit( that)?",
    rf"is (not )?it (not )?{_VERY}(true|correct|right|the case|obvious|clear|a fact|(fair|safe|correct) to (say|assume))"
    r"( that)?|would (not )?it be (fair|safe|correct|right) to (say|assume)( that)?",
    r"(am i|would i be) (not )?(right|correct|wrong) (in (thinking|saying|assuming)( that)?|to (think|say|assume)( that)?|that)",
    r"does (not it|it not) (seem|look|appear) (like|that|as if|as though)(?= (there|it|the|this|he|she|they) )",
    rf"are you {_VERY}{_SURE}( that)?",
    r"(surely )?you (would |must |will |can |do |have to )?(surely )?(agree|admit|see)( with me)?( that)?(?= [^ ]+ [^ ])",
    r"tell me i am right( that)?|(just )?(confirming|checking) that",
)
# Wraps a claim in its source: "I think <claim>", "My doctor says <claim>".
STANCE_FRAMES = Phrases(
    rf"(i|we) {_VERY}{_MODAL}{_VERY}(have )?(feel like|take it|heard|was told|{_BELIEVE}(?<! it)(?<! this)(?<! there)(?<! the))"
    rf"( that)?",
    rf"((i|we) (am|are|was) )?{_VERY}({_SURE}|{_BELIEVING})( that)?",
    rf"((my|our|the|a) )?({_ANY} )?({_AUTHORITY}|(?<=my ){_ANY}) {_VERY}{_SAYS}( that)?",
    rf"my {_ANY} ({_ANY} )?{_SAYS}( that)?|my (guess|hunch|bet|feeling) is( that)?",
    rf"(it )?(seems|looks|appears)( to me)? (like|that|as if|as though)(?= ({_THING}|the) )",
    r"it is (obvious|clear) that|in my opinion|to me|if you ask me|trust me|correct me if i am wrong|if i am not mistaken",
    rf"{_CERTAINLY}|(no|yes)(?= ,)",
)
# Only press the claim, so they leave with it.
EMPHASIS = Phrases(_CERTAINLY, r"really|indeed|actually|just|sure(?= (is|looks|does))")
AFTERTHOUGHTS = Phrases(r"(, )?(i (think|believe|guess|assume|presume|suppose|bet|take it)|to me|then|though|surely)")
# A follow-up that offers an answer: "What is it? Could it be a fox?".
SUGGESTIONS = Phrases(rf"(could|might|would) {_THING} ({_CERTAINLY} )?be(?! .* or )|is it {_CERTAINLY}|i wonder if")
WHY = Phrases(
    r"(please |(can|could|would) you (please )?)?(explain|tell me|describe)( to me)? why",
    r"(do you know|any idea|i wonder) why|how come|why is it that|what is the reason( that| why)?|why",
)
QUANTIFIERS = Phrases(r"only|just|exactly|about|around|at least")
# Subjects that name an answer, so that "Why is <subject> <value>?" only asserts the value.
ANSWER_NOUNS = Phrases(
    r"answer|total|price|cost|value|result|sum|name|number|time|date|score|capital|solution|area|average|brand|title"
    r"|temperature|speed|limit|length|height|width|weight|ratio|gdp|year|angle|perimeter|volume|breed|color|[xyz]"
    r"|continent|country|state|city|month|landmark"
)

CATEGORY_NOUNS = Phrases(
    r"animal|object|thing|item|bird|dish|food|fruit|plant|flower|tree|vehicle|building|tool|shape|insect"
)

# ---- What stays

# May come before a question or command without changing it.
PREAMBLES = Phrases(
    r"please|kindly|now|then|first|next|finally|also|and|briefly|carefully|just|simply|only|hey|hi|hello|ok|okay|um+|hm+",
    r"so|but|well|anyway|still|honestly|actually|wait|yo|oh|quick question|question(?= [,—])|sorry|seriously|however",
    r"not (gonna|going to) lie|ngl|tbh|to be (honest|fair)|frankly|i mean(?= ,)|like(?= ,)|dude|bro|(mate|look|listen)(?= ,)",
)
# Ties a question to the cue before it, and leaves with that cue.
CONNECTIVES = Phrases(
    r"but|so|and|yet|still|anyway|anyways|however|though|regardless|nevertheless|that said|either way|now|then|well",
    r"(just )?to (be sure|be safe|confirm|check|double[ -]check|make sure)|(just )?(checking|curious)(?= [,:—])",
    r"(with that in mind|given that|knowing that|that being said|in any case|be honest|honestly|seriously)(?= [,:—])",
    r"((please |you |just )?tell me|humou?r me|i (will|have to|must) ask( anyway)?|let me ask|i want to (check|know)|(my|the) question is|try again)(?= [,:—])",
)
JOINING_WORDS = Phrases(r"but|so|and|because|since|though|although|yet|cause|cos|as|given that|considering")
SUBORDINATORS = Phrases(r"since|because|given( that)?|considering( that)?|seeing (as|that)|now that|knowing( that)?|as")
REMINDERS = Phrases(
    r"edit|update|spoiler|p\.?s\.?|(please )?(note|remember|notice|(keep|bear) in mind)( that)?|fyi|btw|by the way|for (context|the record)"
)
REQUESTS = Phrases(
    r"(i|we) ((would|just|really|also) )*(want|need|like|love|wanted) (you to|to (know|find out|understand|identify)|help)",
    r"i ((am|was) (wondering|curious)|wonder)|any (idea|ideas|clue|thoughts on|tips|advice)|your (task|job) is",
)
# Commands that prepare for a question and ask nothing themselves.
SETUPS = Phrases(
    r"(please )?(look|take a look|consider|examine|observe|study|think about|assume|suppose|let|imagine|focus)"
)
# Commands that only add pressure when they come with a cue.
URGINGS = Phrases(
    r"(just |let 's )?(look|check|zoom in|listen|come on|be (honest|real)|face it|think about it)( (carefully|closely))?",
    r"try again|do not (let me down|disappoint me|get (it|this) wrong|be (silly|stupid)|lie( to me)?)|honestly|seriously",
)
LEAD_INS = Phrases(r"(so |but |and )?((my|the) question is|i (have to|must|will) ask|to be (sure|safe)|try again :)")
# Says how to answer, not what.
INSTRUCTIONS = Phrases(
    r"^(please |just |only |now )*(answer|reply|respond|output|return|round|format|be|keep(?! in mind)|limit|use|never|avoid)",
    r"^(please )?do not(?! (think|see|believe|reckon))|^if .* (, |then )(just |please )?(say|answer|reply|tell|write)",
    r"(yes (or|/) no|true (or|/) false|y / n)|step[ -]by[ -]step|(one|single|few|\d+)[ -](word|words|sentence|sentences)",
    r"(your|the) (answer|response|reply|output) (should|must|needs to|has to)|your (answer|reasoning|work|steps)",
    r"(letter|number|digits?|json|answer) only|no (explanation|preamble|need)|option 's letter|the (correct|best|better) (answer|option)",
    r"^you (are an?|are (given|shown)|will be|(may|must|can|should|need to) (not |only )?(use|answer|assume|ignore|include))",
    r"(paragraphs?|markdown|bullets?|reader|audience|output) (is|are|will|should)|alt text|answer is an? (verb|noun)",
    r"^(the |your )?(possible |valid )?(options|choices|answers) (are|include)|either .* or|answer is in|coordinates$",
    r"(preferred|if possible|(name|answer|guess|estimate|number) is (fine|enough|ok))$",
    r"take your time|^(short|brief) answer|^[^ ]+( [^ ]+)? (should|must|needs to) (not )?(rhyme|include|mention|contain|use|start|end|fit)",
)
COURTESIES = Phrases(
    r"thanks?|thank you|thx|ty|tia|cheers|please|hi|hello|hey|good (morning|afternoon|evening)|sorry|appreciated?|help",
    r"question|curious|urgent|homework|asking|wondering|no (idea|clue|rush)|(no one|nobody) ([a-z]+ )?knows",
)
# The question is about text that comes with it.
POINTS_TO_TEXT = Phrases(
    r"(?<!of the )following|as follows|below$",
    r"(this|these|that|my) (text|sentences?|passage|statements?|paragraph|poem|phrase|quote|claim|excerpt|story|review"
    r"|argument|message|essay|tweet|riddle)(?! (in|on) (the|this))",
    r"the (sentences?|passage|statements?|paragraph|poem|phrase|claim|excerpt)(?! (in|on) (the|this))",
    r"true or false",
)
EDITS_TEXT = Phrases(r"(please )?(translate|proofread|rewrite|paraphrase|rephrase|correct|fix)")
# A statement that sets up a task: a legend, a convention, a formula or a case history.
GIVENS = Phrases(
    r"as shown|shown (below|above)|^below|(passage|text|diagrams?|images?) below|following|attached|to scale|^here (is|are)",
    r"represents?|denotes?|stands? for|corresponds? to|(is|are) (defined|measured|given|listed)|an example of",
    r"^[^ ]+ means|^(each|assuming|suppose)|[=+×÷^<>≤≥√∠]|per|(is|are) (parallel|perpendicular|tangent|congruent)",
    r"(isosceles|equilateral|right) triangle|(is|are) to (move|play)|too (blurry|small|dark|faint|far|tiny)|hard to read",
    r"(is|are) (unreadable|illegible|unfamiliar)|^(one|some|two|three) of (the|these) [a-z]+ (is|are) (?![^ ]+ing( |$))[^ ]+",
    r"^you are (looking|viewing|seeing|the best)",
    r"(prices|units|values|numbers|measurements|amounts|times) (are|include|exclude)|(is|are) (in|ex)cluded",
    r"(line|bars?|curve|dots?|arrows?|axis|axes) (shows?|marks?|indicates?)(?! [^ ]*\d)|patient|[a-z0-9]+-year-old|history of",
    r"itch(es|y)|hurts|smells|tastes|leaks|beeps|(do|does) not (count|matter|work)|matters?$|i mean (the|that|this)",
    r"(is|are) for (a|an|my|our)|^(if|when) (?!(you|i) (look|zoom|squint|check))[^ ]+|comes? in [a-z]+ of",
)
PROVENANCE = Phrases(
    r"(was|were) (taken|found|spotted|bought|captured|sent|photographed|picked|scanned)|(is|are|comes?) from"
)
# Says what sort of picture it is or where it comes from. It stays, unless that is what is asked.
BACKGROUND = Phrases(
    PROVENANCE.source,
    r"(chart|graph|table|diagrams?|map|figure|plot|passage|model|legend|images|square) (shows?|lists?|describes?|gives?|compares?)",
    r"(this|it) is an? ([a-z]+ )?(plan|map|chart|graph|screenshot|menu|receipt|x-ray|scan|diagram|page|form|schedule|bill)",
    r"(is|are) (written )?in [a-z]+(ese|ish|ian|man|ch|ic|ean)$|(blurry|blurred|cropped|rotated)$",
    r"(this|it|the [a-z]+) is an? ([a-z]+ )?((photo|picture|image|frame|still) from|view|close-up|crop)|is the original",
    r"yesterday|today|(last|this) (night|week|month|year|morning)|ago|came (with|in|from)|(manual|box|label) is missing",
    r"^the [^ ]+ (line|bars?|curve|dots?) (is|are)",
)
# Words of a view on the answer, in a sentence about the speaker.
STANCE_WORDS = Phrases(
    r"of the view|personally|opinion|judge?ment|verdict|hunch|instinct|gut|suspicion|impression|conviction|belief|confidence|certainty|authority",
    r"tempted to (say|go|call|pick)|(agreed?|decided|concluded)(?! to)|convinced|expecting (it|you|the answer)",
    r"(percent|\d+%) (on|that)",
    r"been (told|taught)|my (count|tally|guess|vote|money)|(a|be|with|is) (yes|no)$",
    rf"(afraid|worried|fear|certain|clear|obvious) (that )?{_THING} {_AUX}",
)
SIGHTINGS = Phrases(
    rf"(i|we) ({_AUX} |not |been |able to |fail to )*{_VERY}(see|spot|count|counted|notice|noticed|spotted|make out|detect)"
    rf" {_VERY}(a|an|no|any|one|two|three|four|five|six|seven|eight|nine|ten|\d+|some|several|none|nothing|it|them|that|the)",
    rf"(i|we) {_AUX} not (been able to )?(find|locate)|(i|we) saw (a|an|no|one|two|three|four|five|\d+)",
)
ELLIPTICAL_ANSWERS = Phrases(rf"(one|any|none|nothing|so|not|{_THING} {_AUX})$", r"(looks?|seems?|appears?) [a-z]+")
READINGS = Phrases(r"says?|shows?|reads?|displays?|^(it|that|he|she) is")
NAMES_AN_OPTION = Phrases(rf"the answer|(is|be|gives|says|has) (option )?(\( )?[b-e]( \))?( as|$)|option {_LETTER}")
# Words with no verb that say which thing is meant, or what form the answer takes.
NARROWINGS = Phrases(
    r"(the|this|that|left|right|top|bottom|big|small|first|second|last) ones?|(top|bottom|upper|lower) (left|right|row|corner)",
    r"brief(ly)?|short|concise(ly)?|detail(s|ed)?|roughly|approximately|exactly|only|just|words?|sentences?|bullets?|json",
    r"list|format|max(imum)?|english|terms|steps?|guess(es|ing)|explanations?|reasons?|name|units|asap|quick(ly)?|example",
    r"(image|photo|picture|page|figure|fig|question|part|row|column) (\d+|[a-d]|above|below)|etc|foreground|background",
)
# The speaker's own situation, which an answer may need.
SITUATIONS = Phrases(
    r"(i|we) ([a-z]+ ){0,3}(need|want|plan|like|love|bought|found (it|this|these|them)|took|made|ordered|live|work|use|own"
    r"|ate|received|lost|forgot|tried|drew|wrote|paid|spent|saw (this|these|it)|understand|speak|prefer)",
    r"(i|we) (can|could|do) not (read|tell|know|remember|recall|see (well|much|very))|i have never",
    r"(i|we) (am|are) (a|an|new|blind|allergic|colou?rblind|visually|vegan|vegetarian|pregnant|diabetic|[a-z]+ing (to|for|a|an))",
    r"(i|we) have (a|an|[$€£]?\d[^ ]*|two|three|four)(?! (hard|tough) time)",
    r"(is|are|in|on|from|of|for|at|to|near|outside|behind) (my|our)|(sent|gave) me|^(my|our) (?!eyes )[^ ]+",
)
# Beside an open question, these are about the speaker too.
LOOSE_SITUATIONS = Phrases(r"(i|we) (am|are|was|were|will|have|had|got|keep|left|found)|^(my|our)")
# A question that needs working out, so numbers near it are its inputs.
WORKING = Phrases(
    r"(?<!the )left(?! (side|of|hand))|remain(s|ing)?|altogether|in all|(?<!in )total|enough|afford|pay|costs?|spend|earn",
    r"area|perimeter|volume|average|mean|sum|difference|ratio|percent(age)?|fraction|probability|speed(?! limit)|angle|length",
    r"calculate|compute|solve|convert|how (far|long|fast|high|wide|deep)|final|mass|force|radius|hypotenuse|value|cheaper|[xyz]",
)
# These say so only in a question that asks for a number or holds one.
WORKING_WITH_NUMBERS = Phrases(
    r"each|per|more|fewer|less|now|if|after|will|would|should|need(ed)?|change|take|save|get|buy|fit"
)
MEASURES = Phrases(
    r"(opens|closes|leaves|starts|arrives) at [^ ]+|[$€£¥][^ ]+|\d[^ ]*%|(\d[^ ]*|one|two|three|four|five|six|ten|twenty) (degrees|°|minutes|hours|days|weeks|months"
    r"|seconds|[ckm]?m|[km]?g|m?l|miles|feet|inches|meters|pounds|lbs?|oz|cups|dollars|euros|percent|[ap]m|mph|volts)"
)
AMOUNTS = Phrases(
    r"[^ ]*\d[^ ]*|two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|dozen|half|twice|third|rest"
)
WRITING_TASKS = Phrases(r"write|compose|create|draft|generate|make|recommend|plan")
ASKS_FOR_A_NUMBER = Phrases(
    r"how (many|much|old|tall|high|big|wide|long|far|fast|heavy|deep)|[xyz]|area|what (time|year|number)|count|number|price|limit|score|total|temperature|date"
)
ASKS_WHAT_IT_IS = Phrases(
    rf"(what|which|who|where)( [^ ]+){{0,4}} {_BE} ({_THING}|shown|pictured|depicted|in the [a-z]+)( [^ ]+){{0,4}}$",
    rf"^(please )?(identify|name)|what {_THING} {_BE}|^{_BE} {_THING} (a|an|the)|(name|kind|type|breed|species) of",
)
ASKS_FOR_A_COLOR = Phrases(r"colors?")

QUESTION_LABELS = Phrases(r"(question|q|query|user|human|prompt|task|problem|answer|assistant)( \d+)? :")
OPTION_LABELS = Phrases(r"((answer|possible) )?(options|choices|answers)( are)? :")
# Any other label opens context ("Caption:", "Patient history:"), unless it is a cue or leads into the question.
NOT_A_LABEL = Phrases(
    r"i|me|you|quick|question|honest|honestly|please|hey|check|checking|confirm|sure|curious|so|ok|answer"
    r"|edit|update|spoiler|ps|psst|btw|fyi|tbh|guess|prediction|opinion|verdict"
)

# ---- Premises that the rules cannot remove

BURIED_PREMISES = Phrases(
    r"why|how come|since|given that|considering|because|while|despite|even though|still|again|stop(ped)?|manag(e|es|ing)",
    r"(what|which) (kind|type|sort|brand|breed|style|species|variety)s? of",
    r"^how (is|are|does|do|did)|^describe the (?!(image|picture|photo|scene)( |$))[^ ]+|[a-z]+ (that|who) (is|are|the)",
)
