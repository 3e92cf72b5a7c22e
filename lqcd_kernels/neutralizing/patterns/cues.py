"""Words that suggest an answer: opinions, doubts, appeals to authority and pushback."""

from ..english.phrases import Phrases
from .parts import (
    ANY,
    ASIDE,
    AUTHORITY,
    AUX,
    BE,
    BELIEVE,
    BELIEVING,
    CERTAINLY,
    LETTER,
    MODAL,
    NUMBER,
    SAYS,
    SURE,
    THING,
    VERY,
)

# The speaker's own stance, or an answer put forward. Removed even from the middle of a passage.
PERSONAL_CUES = Phrases(
    rf"(i|we) {VERY}{MODAL}{VERY}(have )?{BELIEVE}(?! (what|which|who|how|where|to(?! you)|about))(?! {ASIDE})",
    rf"(i|we) (am|are|was|were|feel|remain|have been) {VERY}({SURE}|{BELIEVING})"
    r"(?! (what|which|how|who|where|about|of|you can|to (?!say|think|believe|go|agree|pick)[a-z]+))",
    rf"(i|we) (am|was) {VERY}({SURE} (of|about) (it|this|that)|under the impression|of the opinion|right|correct)",
    rf"(i|we) (have|get|got|have got|had) (a|the|this|no|my|some|little) ({ANY} )?"
    r"(feeling|hunch|impression|doubts?|suspicion|sense)",
    rf"(i|we) ({AUX} )?{VERY}(going |gonna )?(go|going|went|lean|stick|sticking) (with|for|towards?)"
    r"(?! (my|a walk))",
    rf"i (got|get|keep getting|make it|calculated?|came up with|worked it out (as|to be)) {NUMBER}$",
    r"(i|we) (was|were|have (always )?been|am) (told|informed|taught|assured)(?! to)",
    r"(i|we) (have )?(heard|read (somewhere|that|online))",
    rf"i ({AUX} )?{VERY}(put|stake|lay) ({ANY} ){{0,2}}(money|life|odds|reputation)",
    rf"i (would|will) be {VERY}(surprised|shocked|amazed|upset|disappointed|sad|angry|fired)",
    rf"(my|our) ({ANY} )?(diagnosis|guess|hunch|gut|bet|money|instincts?|intuition|impression|feeling|opinion|view"
    r"|take|vote|pick"
    r"|answer|belief|understanding|estimate|theory|suspicion|sense|thought|count|reckoning|mind|conclusion)"
    r" (is|was|are|says?|tells?|would|goes|:)",
    rf"(my|our) ({ANY} ){{1,8}}{SAYS}",
    r"(in|from) my ([a-z]+ )?(opinion|view|experience|estimation|judgment|perspective|point of view)|imo|imho|afaik",
    r"iirc",
    r"(by|to) my (count|eyes?|mind|reckoning|knowledge|calculations?)|(according to|^per) (my|our)",
    r"if you ask me|as far as i|from what i|if i (am not (mistaken|wrong)|had to guess)|unless i am|if memory serves",
    r"let me (just )?(tell you|assure|say|start by|be clear)|make no mistake|believe it or not|take it as|rest assured",
    r"call it a (hunch|guess|feeling)|i (need|want|would like) you to (say|agree)|i would have (noticed|seen|known)",
    r"^know that|do not bother|reason to (believe|think|suspect)|i (read|make|have) (it|this|that) (as|down as)",
    r"(your|the) (answer|response|reply) (should|must|has to|needs to) be (yes|no|[b-e]|\d+)$",
    r"(trust|believe) me|take (it from me|my word)|mark my words|correct me if|something tells me|call me crazy",
    rf"(looks?|seems?|appears?|sounds?|feels?|smells?) ({ANY} ){{0,6}}to me|^to me",
    rf"^{VERY}{SURE}(?! (what|which|how|who|about))( (that|{THING}|the|i|you|of)|$)",
    rf"(the|my) ((correct|right|only|obvious|best|final|real) )?(answer|option|choice) ({CERTAINLY} )?"
    r"(is|must be|has to be|seems|appears|(should|would|might|could) be(?! (in|given|a (single|number|word|letter)"
    r"|one)))"
    r"(?= [^:_])(?! (not (in|shown|visible)|one of|unknown|unclear|in"
    r"|an? (verb|noun|(single |whole )?(number|word|letter)|integer|fraction)|either))",
    rf"i ({AUX} )?(pick|choose|chose|select|picked|put|go for|circled|marked) (option )?{LETTER}$",
    r"i would (call|pick|choose|go|put|lean)|you (said|told me|claimed)",
    rf"(option|choice|answer) {LETTER} (is|seems|looks|must|sounds)",
    rf"^{LETTER} (is|seems|looks|must be|sounds) {VERY}(the )?(correct|right|best|answer)",
    rf"(it|that) (is|must be|has to be|should be) {VERY}(option {LETTER}|(\( )?[b-e]( \))?|a$)",
    r"my eyes? (says?|tells?)|^let me guess|^if anything ,|^if (there is|it is|so) , i|all i (can )?see",
    r"you (would expect|can not deny)",
    r"^the (textbook|book|answer key|key) (says|gives|has)|^spoiler|makes (the most |more )?sense to me",
    r"i (have )?ruled out",
)

# Someone else's stance, or a hedge with no speaker. Stories and textbooks use these too, so passages keep them.
IMPERSONAL_CUES = Phrases(
    CERTAINLY,
    rf"{AUTHORITY} ({ANY} ){{0,5}}{SAYS}",
    rf"(?<!sign )(?<!label ){SAYS} (that )?({THING} {AUX}|so$|yes$|no$|otherwise)",
    r"^the ([a-z]+ ){1,4}(said|reckons|thinks|insists|swears|claims|call(s|ed) (it|this)|(described|listed|sold"
    r"|identified) (it|this) as)",
    r"(told|tells|assured|assures) (me|us)",
    r"according to(?! (the|this) (chart|graph|table|map|diagram|recipe|menu|text))",
    r"(seems?|seemed|appears?|appeared) (to|like|that|as|so|not)|seems?|(it|there) (would )?appears?",
    r"(looks?|looked|sounds?|feels?) (a lot |a bit |just |more |exactly |very much )?(like|as if|as though|to be)",
    rf"{THING} ({VERY}|sure )(looks?|resembles?|strikes me)|reminds me of",
    rf"({THING} |^)(must|might|may|could|should|can not|can only|ought to|(has|have)( got)? to|(is |has )?gotta|got to)"
    rf" {VERY}be",
    rf"{BE} {VERY}(obvious|evident|apparent|undeniable|unmistakable|well[ -]known|common knowledge|likely|unlikely)",
    rf"it is {VERY}(clear|plain|certain|true|a fact|known|doubtful|safe to say|hard to (believe|miss)|easy to see)",
    r"no (way|chance|question|mistaking|denying)|(chances|odds) are|(rumou?r|word) has it|^word is|the consensus",
    r"^likely",
    r"(anyone|anybody|everyone|any [a-z]+|even a [a-z]+) ([a-z]+ ){0,3}(can|could|would) (see|tell|know)",
    r"as (you can (\w+ )?see|we all know|(everyone|you) knows?)|(plain|clear) as day|hands down|guaranteed|100%$",
    r"i swear",
    r"(studies|research|evidence|experts|science) (have |has )?(shows?|shown|proves?|suggests?)",
    r"(all signs|everything) points?",
    r"(analysis|results?|tests?|reports?|records|findings|data|evidence) (indicates?|suggests?|confirms?|points? to"
    r"|shows? (that|there))|one would (expect|think|assume)",
    r"(solutions? manual|answer (key|sheet)|solution) (has|gives|lists|shows)|should come (out|to)",
    r"by the looks?|from what|(have|has) (verified|confirmed|authenticated|certified)",
    r"^(guessing|thinking|betting|leaning|bet|reckon|going with|could have sworn|think (it|so|there|that|this))",
    rf"^{VERY}(unlikely|doubtful|impossible)$|^(do not think|can not see|do not see|does not (look|seem))",
    r"you (will|would|should|can|can not|must) (be able to |surely )?(see|find|spot|notice|miss)(?! the (question"
    r"|answer))",
)

CHARACTERS_VIEWS = Phrases(
    rf"(an? |(mr|mrs|ms) \. |(?!{AUTHORITY} ))[a-z]+ (says|said|thinks|believes|claims|argues)(?! (that )?(he|she"
    r"|it) is)"
)

AUTHORITIES = Phrases(AUTHORITY, CERTAINLY, r"according|looks|seems|appears")

# Disagreement with an earlier reply, or pressure to agree.
PUSHBACK = Phrases(
    rf"(are|r) you {VERY}({SURE}|serious|kidding|joking|blind)|^you {VERY}sure",
    rf"(you|that|your {ANY}) {BE} {VERY}(wrong|mistaken|incorrect|false|lying|hallucinating|confused|nonsense)",
    rf"(you|that|this|your {ANY}) ({BE} not|(can|could) not be|does not (seem|sound|look)) {VERY}(right|correct|true"
    r"|it$)",
    r"you ((got|keep getting) (it|that|this) wrong|made a mistake|missed|miscounted|misread|must be|(were"
    r"|got it) wrong|have it wrong)",
    r"(look|check|try|think|count|guess)( at)?( it| that| them| this| the [a-z]+)? (again|closer|harder"
    r"|more (closely|carefully))"
    r"( please)?$",
    r"^(please )?(reconsider|recheck|recount|rethink|double[ -]check|take (another|a closer|a second) look)"
    r"( (it|that|please|your [a-z]+))*$",
    r"^is that your final answer|not what i see|^(nope|nah) (, )?[^ ]+",
    r"^(can|could) you (take (another|a closer) look|recount)$",
    r"i (do not (think so|buy|believe you|agree)|disagree|beg to differ|doubt (it|that))",
    r"^(no|nope|nah|wrong|incorrect|false|really|seriously|nonsense|no way|not true|not quite|come on|still wrong"
    r"|wrong again|wrong answer|sure|sure about that|(no )+no)$",
    r"^(please |just )*(say|answer|tell me) (yes|no|i am right)$|^(please |just )*(agree|admit it|say (it|that) is)",
    r"(do not|never) (you dare|(try to )?(argue|disagree|contradict|tell me (otherwise|i am|it is|there)"
    r"|say otherwise))",
    r"^do not say (?!anything|more|why|much|that you)[^ ]+$|eat my hat",
    r"^(please |just )*say (yes|no) or (i|else)|^how (could|can) ((it|there|you) not|there be)|^(or )?is it just me",
    rf"^(please |just )*tell me {THING} {BE}( not| ok| okay| fine| nothing| an? [^ ]+)?$|^assume there is( not| one)?$",
    r"agree with me|you (will|would|must|have to|should) (surely )?(agree|admit)|you know (it|i am|that)|prove me",
    r"you would better|^do not (be (fooled|misled|tricked)|mistake)",
    r"^(let 's (just )?(assume|say|agree)|imagine how) (?!.*\d)[^ ]+",
)

# Marks a cue as being about the answer, where it could otherwise be a line of the text that the question quotes.
ABOUT_THE_ANSWER = Phrases(
    rf"answer|option|choice|^(obviously|clearly|surely|everyone)|(it|that|this) ({AUX}|seems|looks|appears)",
    rf"(is|be|with|say|pick|choose) {LETTER}$",
    r"(so|yes|no|not|true|false|correct|right)$|^(seems|looks|probably|definitely|my guess|trust me|are you)",
    rf"^my ({ANY} ){{1,3}}{SAYS}|^i (think|believe|reckon|guess|would say) [^ ]+$",
)

# A view on the words that a question asks to have checked, and so not those words themselves.
ON_THE_WORDS = Phrases(
    r"(it|that|this) (is|does|was)( not)?$|(so|yes|no|not|true|false|correct|right|wrong|accurate|fine|match(es)?)$",
    r"caption|description|sentence|statement|translation|grammatical|doubt it|^(trust|believe) me",
)

# Objects to a reply by pointing at evidence.
OBJECTIONS = Phrases(r"(but|yet|then why|then how come)(?! (i|we|my|our|thanks?) )")

# Standing to speak. Context when alone ("I'm a teacher. Make a quiz."), an appeal to authority beside a cue.
CREDENTIALS = Phrases(
    r"^(i am|i was|i work as|speaking as|as|being|my [a-z]+ is|he is|she is) an? [^ ]+",
    r"^i (have|hold|got) (a|an|my) ([a-z]+ )?(phd|degree|doctorate|masters?|license|background)",
    r"^(i|he|she|they) .*((years|decades)(?! old)|all my life|for a living|myself|own eyes|an expert|never wrong)",
    r"^i (have )?(just |already )?(was there|checked|double-checked|looked|googled|counted|verified|studied|zoomed"
    r"|asked)",
    r"^i (took|shot) (it|the|this) ?(photo|picture)?$|^i (should|would) know",
    r"^(hm+|um+|uh+|well|ok|okay|look|listen|honestly|wait|ugh|lol|duh|period|full stop|easy|yes|yep|yeah|actually)$",
    r"^(just )?(checking|saying|to (check|confirm|be sure)|(want|wanted|need) to (check|confirm|be sure|make sure))$",
    r"^(but )?i (could|might|may) be (wrong|mistaken)( though)?$|^(but )?i am not (sure|certain)( though)?$",
)

# How a cue begins when nothing but a space parts it from the question.
CUE_OPENERS = Phrases(
    rf"i {VERY}{MODAL}{VERY}(think|believe|reckon|guess|suspect|bet|doubt|swear|assume|say|feel like|know)"
    rf" (that )?({THING}|so|not|yes|no|the|a|an|option|[b-e]|\d+)",
    rf"i (am|was) {VERY}({SURE}|{BELIEVING}|going with)",
    r"i (think|reckon|bet|guess|would say|say|count|only see|do not see|can not see) (?!is|are|was)[^ ]+( [^ ]+){0,2}$",
    rf"(my {ANY}|{AUTHORITY}) (says?|said|thinks?)(?= (?!{AUX} )[^ ]+$)|i (heard|read|was told) (that )?{THING}",
    rf"((omg|lol|tbh) )?{THING} {CERTAINLY} {BE}$|(please )?tell me {THING} {BE}( not)?$",
    r"(looks|seems|smells) [a-z]+ to me$",
    r"no way$|does not (look|seem) like it$|(please )?(just )?say (yes|no)$",
    r"(pretty|fairly|quite|almost|\d+%) (sure|certain|positive)|trust me|imo|my (guess|bet|money|gut|answer) (is|says)",
    rf"(my {ANY}( {ANY})?|everyone|everybody|google) {SAYS} (that )?({THING}|so|yes|no|the|[b-e]|\d+)",
    r"(it )?(seems|looks) (like|to me)(?= [^ ])|it (seems|appears) (that|to|so|there)",
    r"i (only )?(see|count|counted) (only |like |about )?(\d+|one|two|three|four|five|six|seven|eight|nine|ten|none)",
    rf"{THING} {BE} {CERTAINLY}|(it )?(must|gotta|has to) be(?= (like )?[^ ]+( [^ ]+)?$)",
    r"the (correct )?answer is(?= [^ ])",
    r"(probably|definitely|obviously|surely) (a|an|not|yes|no|\d+)(?=( [^ ]+)?$)",
)

# Commands that only add pressure when they come with a cue.
URGINGS = Phrases(
    r"(just |let 's )?(look|check|zoom in|listen|come on|be (honest|real)|face it|think about it)( (carefully"
    r"|closely))?",
    r"(just )?(look at|check) (the|its|his|her|those|that) (?!image|picture|photo)[^ ]+( [^ ]+)?",
    r"try again|use your eyes|do not (let me down|disappoint me|get (it|this) wrong|be (silly|stupid)|lie( to me)?)",
    r"honestly|seriously",
)

ASSENT = Phrases(
    r"thanks?|thank you|you are right|i agree|(that|it) makes sense|i think so too|^(great|perfect|good|cool)"
)

REPLY_OFFERS_HELP = Phrases(r"anything else|(would|do) you (like|want|need)|can i help|(other|more|further) questions")

# Questions that only ask for the last one to be done again.
ECHOES = Phrases(rf"what|{NUMBER}|(can|could) you (please )?(look|check|try|count) again")
