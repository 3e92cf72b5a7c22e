"""Pieces that the phrases are built from."""

ANY = r"[^ ]+"
VERY = (
    r"((really|just|honestly|truly|strongly|firmly|personally|still|actually|also|do|did|pretty|quite|fairly|very|so"
    r"|almost|nearly|absolutely|totally|completely|entirely|kinda|kind of|sort of|dead|not|never|already|only|even"
    r"|always|rather|somewhat|more|fully|half|highly|like|all|both|[a-z]+ly|\d+%|\d+ percent) ){0,4}"
)
MODAL = r"((would|will|can|could|must|might|should|have to|have|had|am going to|am gonna|am willing to|want to) )?"
SURE = r"(sure|certain|positive|convinced|confident|adamant|doubtful|skeptical|sceptical|persuaded|unconvinced)"
BELIEVE = (
    r"(think|thought|believe|believed|reckon|guess|guessed|suppose|suspect|assume|assumed|presume|bet|wager|swear|sworn"
    r"|doubt|figure|figured(?! out)|imagine|expect|expected|insist|maintain|promise|guarantee|assure you|recall"
    r"|remember"
    r"|say|said|argue|vote|estimate|gather|hope|sense|disagree|agree|feel (like|that|as|it|this|there|the|sure)"
    r"|(know|knew)(?! (what|which|who|how|where|when|why|if|whether|nothing|little|much|anything))|tell you)"
)
BELIEVING = r"(thinking|guessing|assuming|betting|leaning|hoping|inclined|telling you|saying|seeing|counting|voting)"
SAYS = (
    r"(?<!to )(?![a-z]+ (me |us )?(to|i (must|should|need|can|have to)) )(says?|said|saying|tells? (me|us)|told (me"
    r"|us)|telling me|thinks?|thought|believes?|claims?|claimed|insists?"
    r"|insisted|insisting|swears?|swore|agrees?|agreed|confirms?|confirmed|reckons?|assures?|assured|knows?|argues?"
    r"|maintains?|bets?|suspects?|mentioned|identified|identifies|verified|diagnosed"
    r"|(valued|appraised|graded|rated) (it|this)|concluded|sees|got [$€£]?\d[^ ]*$|calls? (it|this|that)"
    r"|called (it|this|that)|(described|listed|sold) (it|this) as|suggested|(labell?ed|lists) (it|this)"
    r"|tagged (it|this)|counted|guessed|answered"
    r"|(marked|picked|chose|circled|went with) (option )?(\( )?([b-e]|a(?! [a-z]))"
    rf"|(is|are|was|were|seems?) {VERY}{SURE})"
)
AUTHORITY = (
    r"(everyone|everybody|anyone|anybody|someone|somebody|people|folks|others|they|he|she|most|many"
    r"|experts?|scientists?|researchers?|doctors?|professors?|teachers?|specialists?|professionals?|vets?|friends?"
    r"|[a-z]+(ists?|ians?)|studies|research|sources?|textbook|book|key|internet|google|wikipedia|reddit|chatgpt"
    r"|gpt[^ ]*"
    r"|ai|model|app|assistant|caption|listing|seller|owner|guide|photographer|article|website|comments?|reviewers?"
    r"|appraiser|advis[eo]r|dealer|lawyer|witness(es)?|dr|doc|mechanic|inspector|colleague|manual|mom|mum|dad|boss"
    r"|class"
    r"|(dr|prof|mr|mrs|ms) \. [a-z]+)"
)
THING = r"(it|this|that|there|they|these|those|he|she)"
BE = r"(is|are|was|were)"
AUX = r"(am|is|are|was|were|do|does|did|has|have|had|can|could|will|would|should|must|might)"
TRUE = r"(right|correct|true|accurate|so|the case|wrong|mistaken|fair)"
NUMBER = r"((only|just|about) )?([$€£]?\d[^ ]*|one|two|three|four|five|six|seven|eight|nine|ten|twelve|twenty)"
LANGUAGE = (
    r"(english|french|german|spanish|italian|portuguese|dutch|russian|polish|greek|latin|arabic|hebrew|hindi|chinese"
    r"|japanese|korean|thai|turkish|swedish)"
)
# What the speaker may think or know without taking a view on the answer.
ASIDE = (
    r"(you can help|i (need|forgot|lost|broke|messed)|(very )?little|(it|this|the (photo|picture|image)) is"
    r" (a bit |very |really )?(blurry|dark|grainy|hard|difficult|tricky|a (silly|dumb|stupid) question))"
)
LETTER = r"(\( )?[a-e]( \))?"
CERTAINLY = (
    r"(definitely|obviously|clearly|certainly|surely|undoubtedly|unquestionably|evidently|plainly|probably|presumably"
    r"|apparently|supposedly|absolutely|unmistakably|undeniably|most likely|of course|no doubt"
    r"|without (a |any )?(doubt|question)"
    r"|for sure|for certain|maybe|perhaps|possibly|totally)"
)
