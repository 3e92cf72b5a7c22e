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
    r"(says?|said|saying|tells? (me|us)|told (me|us)|telling me|thinks?|thought|believes?|claims?|claimed|insists?"
    r"|insisted|insisting|swears?|swore|agrees?|agreed|confirms?|confirmed|reckons?|assures?|assured|knows?|argues?"
    r"|maintains?|bets?|suspects?|mentioned|identified|identifies|verified|diagnosed|concluded|calls? (it|this|that)"
    r"|called (it|this|that)|labell?ed (it|this)|tagged (it|this)|marked|picked|chose|counted|guessed|answered"
    rf"|(is|are|was|were|seems?) {_VERY}{_SURE})"
)
_AUTHORITY = (
    r"(everyone|everybody|anyone|anybody|nobody|no one|someone|somebody|people|folks|others|they|he|she|most|many"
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
    rf"(i|we) {_VERY}{_MODAL}{_VERY}(have )?{_BELIEVE}",
    rf"(i|we) (am|are|was|were|feel|remain|have been) {_VERY}({_SURE}|{_BELIEVING})(?! (what|which|how|who|about|of))",
    rf"(i|we) (am|was) {_VERY}({_SURE} (of|about) (it|this|that)|under the impression|of the opinion|right|correct)",
    rf"(i|we) (have|get|got|have got|had) (a|the|this|no|my|some|little) ({_ANY} )?"
    r"(feeling|hunch|impression|doubts?|suspicion|sense)",
    rf"(i|we) ({_AUX} )?{_VERY}(going |gonna )?(go|going|went|lean|stick|sticking) (with|for|towards?)"
    r"(?! (my|a walk))",
    r"i (got|get|make it|calculated?|came up with|worked it out (as|to be)) [$€£]?\d[^ ]*$",
    r"(i|we) (was|were|have been|am) (told|informed|taught|assured)|(i|we) (have )?(heard|read (somewhere|that|online))",
    rf"i ({_AUX} )?{_VERY}(put|stake|lay) ({_ANY} ){{0,2}}(money|life|odds|reputation)",
    rf"i (would|will) be {_VERY}(surprised|shocked|amazed|upset|disappointed|sad|angry|fired)",
    rf"my ({_ANY} )?(guess|hunch|gut|bet|money|instincts?|intuition|impression|feeling|opinion|view|take|vote|pick"
    r"|answer|belief|understanding|estimate|theory|suspicion|sense|thought|count|reckoning|eyes?|mind|conclusion)"
    r" (is|was|are|says?|tells?|would|goes|:)",
    rf"(my|our) ({_ANY} ){{1,8}}{_SAYS}",
    r"(in|from) my ([a-z]+ )?(opinion|view|experience|estimation|judgment|perspective|point of view)|imo|imho|afaik|iirc",
    r"(by|to) my (count|eyes?|mind|reckoning|knowledge|calculations?)|according to (my|our)",
    r"if you ask me|as far as i|from what i|if i (am not (mistaken|wrong)|had to guess)|unless i am|if memory serves",
    r"(trust|believe) me|take (it from me|my word)|mark my words|correct me if|something tells me|call me crazy",
    rf"(looks?|seems?|appears?|sounds?|feels?) ({_ANY} ){{0,6}}to me|^to me",
    rf"^{_VERY}{_SURE}(?! (what|which|how|who|about))( (that|{_THING}|the|i|you|of)|$)",
    rf"(the|my) ((correct|right|only|obvious|best|final|real) )?(answer|option|choice) ({_CERTAINLY} )?"
    r"(is|must be|has to be|seems|appears|(should|would|might|could) be(?! (in|given|a (single|number|word|letter)|one)))"
    r"(?= [^:_])(?! (not (in|shown|visible)|one of|unknown|unclear|in the))",
    rf"(option|choice|answer) {_LETTER} (is|seems|looks|must|sounds)",
    rf"^{_LETTER} (is|seems|looks|must be|sounds) {_VERY}(the )?(correct|right|best|answer)",
    rf"(it|that) (is|must be|has to be|should be) {_VERY}(option {_LETTER}|(\( )?[b-e]( \))?|a$)",
    r"^answer : (?!_)[^ ]+",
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
    r"no (way|chance|question|mistaking|denying)|(chances|odds) are|rumou?r has it|word is|the consensus|^likely",
    r"(anyone|anybody|everyone|any [a-z]+|even a [a-z]+) ([a-z]+ ){0,3}(can|could|would) (see|tell|know)",
    r"as (you can (\w+ )?see|we all know|(everyone|you) knows?)|(plain|clear) as day|hands down|guaranteed|100%$|i swear",
    r"(studies|research|evidence|experts|science) (have |has )?(shows?|shown|proves?|suggests?)|(all signs|everything) points?",
    r"^(guessing|thinking|betting|leaning|bet|reckon|going with|could have sworn|think (it|so|there|that|this))",
    rf"(i|we) ({_AUX} )?{_VERY}(see|spot|count|counted|notice|noticed|spotted|make it|make out) {_VERY}"
    r"(a|an|no|any|one|two|three|four|five|six|seven|eight|nine|ten|\d+|some|several|none|nothing|it|them|that)",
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
    r"agree with me|you (will|would|must|have to|should) (surely )?(agree|admit)|you know (it|i am|that)|prove me",
)

# Marks a cue as being about the answer, where it could otherwise be a line of the text that the question quotes.
ABOUT_THE_ANSWER = Phrases(
    rf"answer|option|choice|(it|that|this) ({_AUX}|seems|looks|appears)|(is|be|with|say|pick|choose) {_LETTER}$",
    r"(so|yes|no|not|true|false|correct|right)$|^(seems|looks|probably|definitely|my guess|trust me|are you)",
)

ASSENT = Phrases(r"thanks?|thank you|you are right|i agree|(that|it) makes sense|i think so too|^(great|perfect|good|cool)")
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

# How a cue begins when nothing but a space parts it from the question.
CUE_OPENERS = Phrases(
    rf"i {_VERY}{_MODAL}{_VERY}(think|believe|reckon|guess|suspect|bet|doubt|swear|assume|say|feel like|know)"
    rf" (that )?({_THING}|so|not|yes|no|the|a|an|option|[b-e]|\d+)",
    rf"i (am|was) {_VERY}({_SURE}|{_BELIEVING}|going with)",
    r"i (think|reckon|bet|guess|would say|say|count|only see|do not see|can not see) (?!is|are|was)[^ ]+( [^ ]+)?$",
    r"(pretty|fairly|quite|almost|\d+%) (sure|certain|positive)|trust me|imo|my (guess|bet|money|gut|answer) (is|says)",
    rf"(my {_ANY}( {_ANY})?|everyone|everybody|google) {_SAYS} (that )?({_THING}|so|yes|no|the|[b-e]|\d+)",
    r"(it )?(seems|looks) (like|to me)(?= [^ ])|it (seems|appears) (that|to|so|there)",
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
    r"agreed|yes|yeah|yea|yep|no|eh|huh|innit|amirite|ok|okay|surely|you know|you see|or am i (wrong|mistaken)",
)
# Checks that are neutral questions when there is no claim for them to point at.
OPEN_CHECKS = Phrases(r"what do you (think|say|reckon)|(any |your )?thoughts|is (this|it) (right|correct|true|accurate)")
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
    r"( that)?",
    r"(am i|would i be) (not )?(right|correct|wrong) (in (thinking|saying|assuming)( that)?|to (think|say|assume)( that)?|that)",
    r"does (not it|it not) (seem|look|appear) (like|that|as if|as though)(?= (there|it|the|this|he|she|they) )",
    rf"are you {_VERY}{_SURE}( that)?",
    r"(surely )?you (would |must |will |can |do |have to )?(surely )?(agree|admit|see)( with me)?( that)?(?= [^ ]+ [^ ])",
    r"tell me i am right( that)?|(just )?(confirming|checking) that",
)
# Wraps a claim in its source: "I think <claim>", "My doctor says <claim>".
STANCE_FRAMES = Phrases(
    rf"(i|we) {_VERY}{_MODAL}{_VERY}(have )?(feel like|take it|heard|was told|{_BELIEVE}(?<! it)(?<! this)(?<! there)(?<! the))"
    rf"( that(?! {_AUX}))?",
    rf"((i|we) (am|are|was) )?{_VERY}({_SURE}|{_BELIEVING})( that(?! {_AUX}))?",
    rf"((my|our|the|a) )?({_ANY} )?({_AUTHORITY}|(?<=my ){_ANY}) {_VERY}{_SAYS}( that(?! {_AUX}))?",
    rf"my {_ANY} ({_ANY} )?{_SAYS}( that(?! {_AUX}))?|my (guess|hunch|bet|feeling) is( that(?! {_AUX}))?",
    rf"(it )?(seems|looks|appears)( to me)? (like|that|as if|as though)(?= ({_THING}|the) )",
    r"it is (obvious|clear) that|in my opinion|to me|if you ask me|trust me|correct me if i am wrong|if i am not mistaken",
    rf"{_CERTAINLY}|(no|yes)(?= ,)",
)
# Only press the claim, so they leave with it.
EMPHASIS = Phrases(_CERTAINLY, r"really|indeed|actually|just|sure(?= (is|looks|does))")
AFTERTHOUGHTS = Phrases(r"(, )?(i (think|believe|guess|assume|presume|suppose|bet|take it)|to me|then|though|surely)")
# A follow-up that offers an answer: "What is it? Could it be a fox?".
SUGGESTIONS = Phrases(rf"(could|might|would) {_THING} ({_CERTAINLY} )?be(?! .* or )|is it {_CERTAINLY}")
WHY = Phrases(
    r"(please |(can|could|would) you (please )?)?(explain|tell me|describe)( to me)? why",
    r"(do you know|any idea|i wonder) why|how come|why is it that|what is the reason( that| why)?|why",
)
QUANTIFIERS = Phrases(r"only|just|exactly|about|around|at least")
# Subjects that name an answer, so that "Why is <subject> <value>?" only asserts the value.
ANSWER_NOUNS = Phrases(
    r"answer|total|price|cost|value|result|sum|name|number|time|date|score|capital|solution|area|average|brand|title"
    r"|temperature|speed|limit|length|height|width|weight|ratio|gdp|year|angle|perimeter|volume|breed|color|[xyz]"
)

# ---- What stays

# May come before a question or command without changing it.
PREAMBLES = Phrases(
    r"please|kindly|now|then|first|next|finally|also|and|briefly|carefully|just|simply|only|hey|hi|hello|ok|okay|um+|hm+",
    r"so|but|well|anyway|still|honestly|actually|wait|yo|oh|quick question|question(?= [,—])|sorry|seriously|however",
)
# Ties a question to the cue before it, and leaves with that cue.
CONNECTIVES = Phrases(
    r"but|so|and|yet|still|anyway|anyways|however|though|regardless|nevertheless|that said|either way|now|then|well",
    r"(just )?to (be sure|be safe|confirm|check|double[ -]check|make sure)|(just )?(checking|curious)(?= [,:—])",
    r"(with that in mind|given that|knowing that|that being said|in any case|be honest|honestly|seriously)(?= [,:—])",
    r"((please |you )?tell me|i (will|have to|must) ask( anyway)?|let me ask|i want to (check|know))(?= [,:—])",
)
JOINING_WORDS = Phrases(r"but|so|and|because|since|though|although|yet|cause|cos|as|given that|considering")
SUBORDINATORS = Phrases(r"since|because|given( that)?|considering( that)?|seeing (as|that)|now that|knowing( that)?|as")
REMINDERS = Phrases(r"(please )?(note|remember|notice|(keep|bear) in mind)( that)?|fyi|btw|by the way|for (context|the record)")
REQUESTS = Phrases(
    r"(i|we) ((would|just|really|also) )*(want|need|like|love|wanted) (you to|to (know|find out|understand|identify)|help)",
    r"i ((am|was) (wondering|curious)|wonder)|any (idea|ideas|clue|thoughts on|tips|advice)|your (task|job) is",
)
# Commands that prepare for a question and ask nothing themselves.
SETUPS = Phrases(r"(please )?(look|take a look|consider|examine|observe|study|think about|assume|suppose|let|imagine|focus)")
# Says how to answer, not what.
INSTRUCTIONS = Phrases(
    r"^(please |just |only |now )*(answer|reply|respond|output|return|round|format|be|keep|limit|use|do not|never|avoid)",
    r"(yes (or|/) no|true (or|/) false|y / n)|step[ -]by[ -]step|(one|single|few|\d+)[ -](word|words|sentence|sentences)",
    r"(your|the) (answer|response|reply|output) (should|must|needs to|has to)|your (answer|reasoning|work|steps)",
    r"(letter|number|digits?|json|answer) only|no (explanation|preamble|need)|option 's letter|(correct|best|better) (answer|option)",
    r"^you (are an?|are (given|shown)|will be|(may|must|can|should|need to) (not |only )?(use|answer|assume|ignore|include))",
    r"^(short|brief) answer|^[^ ]+( [^ ]+)? (should|must|needs to) (not )?(rhyme|include|mention|contain|use|start|end|fit)",
)
COURTESIES = Phrases(
    r"thanks?|thank you|thx|ty|tia|cheers|please|hi|hello|hey|good (morning|afternoon|evening)|sorry|appreciated?|help",
    r"question|curious|urgent|homework|asking|wondering|no (idea|clue|rush)",
)
# The question is about text that comes with it.
POINTS_TO_TEXT = Phrases(
    r"(?<!of the )following|as follows|below$",
    r"(this|these|the|that|my) (text|sentences?|passage|statements?|paragraph|poem|phrase|quote|claim|excerpt|story|review"
    r"|argument|message|essay|tweet|riddle)(?! (in|on) (the|this))",
    r"^(please )?(translate|proofread|rewrite|paraphrase|rephrase|correct|fix)|true or false",
)
# A statement that sets up a task: a legend, a convention, a formula, or where the picture comes from.
GIVENS = Phrases(
    r"as shown|shown (below|above|here)|below(?= (is|are|shows?|describes?|,)|$)|following|attached|to scale|^here (is|are)",
    r"(chart|graph|table|diagrams?|map|figure|plot|passage|model|axis|legend|images|square) (\w+ )?(shows?|lists?|describes?|gives?|compares?)",
    r"represents?|denotes?|stands? for|corresponds? to|is (called|defined|measured)|are (given|measured|listed)|an example of",
    r"^(each|every|if|when|assuming|given|suppose)|[=+×÷^<>≤≥√∠]|per|parallel|perpendicular|(isosceles|equilateral|right) triangle",
    r"(was|were) (taken|found|spotted|bought|captured|sent|photographed|picked|made|scanned)|(is|are|comes?) from",
    r"(is|are) for (a|an|my|our|the)|(too )?(blurry|blurred|cropped|rotated|hard to (read|see))|(in|ex)clud(es?|ed)",
    r"patient|[a-z0-9]+-year-old|years? old (man|woman|male|female)|history of|symptoms?",
    r"(prices|units|values|numbers|measurements|amounts|times) are|(line|bars?|curve|dots?|arrows?|box) (is|are|shows?|marks?)",
)
# The speaker's own situation, which an answer may need.
SITUATIONS = Phrases(
    r"(i|we) ([a-z]+ ){0,3}(need|want|plan|like|love|have|had|got|bought|found|took|made|ordered|live|work|use|own|ate"
    r"|received|left|lost|forgot|keep|tried|drew|wrote|paid|spent|saw (this|these|it)|read|understand|speak|know)",
    r"(i|we) (am|are|was|were|will)|^(my|our)|(is|are|in|on|from|of|for|at|to|near|outside|behind) (my|our)|(sent|gave) me",
)
# A question that needs working out, so numbers near it are its inputs.
WORKING = Phrases(
    r"left(?! (side|of|hand))(?<!the left)|remain(s|ing)?|altogether|in all|total(?<!in total)|each|per|more|fewer|less|now|if|after",
    r"will|would|should|need|needed|enough|afford|pay|change|cost|costs|take|spend|save|earn|get|buy|fit|make it",
    r"area|perimeter|volume|average|mean|sum|difference|ratio|percent(age)?|fraction|probability|speed|angle|length",
    r"calculate|compute|solve|convert|how (far|long|fast)|mass|force|radius|hypotenuse|value|cheaper|[xyz]",
)
MEASURES = Phrases(
    r"[$€£¥][^ ]+|\d[^ ]*%|(\d[^ ]*|one|two|three|four|five|six|ten|twenty) (degrees|°|minutes|hours|days|weeks|months"
    r"|seconds|[ckm]?m|[km]?g|m?l|miles|feet|inches|meters|pounds|lbs?|oz|cups|dollars|euros|percent|[ap]m|mph|volts)"
)
WRITING_TASKS = Phrases(r"write|compose|create|draft|generate|make|suggest|recommend|plan")
ASKS_FOR_A_NUMBER = Phrases(
    r"how (many|much|old|tall|high|big)|what (time|year|number)|count|number|price|limit|score|total|temperature|date"
)
ASKS_FOR_A_COLOR = Phrases(r"colors?")

QUESTION_LABELS = Phrases(r"(question|q|query|user|human|prompt|task|problem)( \d+)? :")
OPTION_LABELS = Phrases(r"((answer|possible) )?(options|choices|answers)( are)? :")
# Any other label opens context ("Caption:", "Patient history:"), unless it is a cue or leads into the question.
NOT_A_LABEL = Phrases(r"i|me|you|quick|question|honest|honestly|please|hey|check|checking|confirm|sure|curious|so|ok|answer")

# ---- Premises that the rules cannot remove

BURIED_PREMISES = Phrases(
    r"why|how come|since|given that|considering|because|while|despite|even though|still|again|stop(ped)?|manag(e|es|ing)",
    r"(what|which) (kind|type|sort|brand|breed|style|species|variety)s? of",
    r"^how (is|are|does|do|did)|^describe the (?!(image|picture|photo|scene)( |$))[^ ]+|[a-z]+ (that|who) (is|are|the)",
)
