"""Signs that a statement is needed by the question, and stays."""

from ..english.phrases import Phrases
from .parts import NUMBER

# A statement that sets up a task: a legend, a convention, a formula or a case history.
GIVENS = Phrases(
    r"as shown|shown (below|above)|^below|(passage|text|diagrams?|images?) below|following|attached|(to|for) scale",
    r"(twice|times|half) as|^here (is|are)",
    r"represents?|denotes?|stands? for|corresponds? to|(is|are) (defined|measured|given|listed)|an example of",
    r"^[^ ]+ means|^(each|assuming|suppose)|[=+×÷^<>≤≥√∠]|per|(is|are) (parallel|perpendicular|tangent|congruent)",
    r"(isosceles|equilateral|right) triangle|(is|are) to (move|play)|'s (turn|move)$",
    r"too (blurry|small|dark|faint|far|tiny)|hard to read",
    r"(is|are) (unreadable|illegible|unfamiliar)",
    r"(?<!such )(?<!what )(a|per) (day|week|month)$|^mine",
    r"^you are (looking|viewing|seeing|the best)",
    r"(prices|units|values|numbers|measurements|amounts|times) (are (in|per|all|rounded)|include|exclude)",
    r"(is|are) (in|ex)cluded",
    r"(line|bars?|curve|dots?|arrows?|axis|axes) (shows?|marks?|indicates?)(?! [^ ]*\d)|patient|[a-z0-9]+-year-old",
    r"history of",
    r"itch(es|y)|hurts|smells|tastes|leaks|beeps|(do|does) not (count|matter|work)|matters?$|i mean (the|that|this)",
    r"(is|are) for (a|an|my|our)|^(if|when) (?!(you|i) (look|zoom|squint|check))[^ ]+|comes? in [a-z]+ of",
    r"[$€£]?\d[^ ]* ([a-z]+ )?(each|apiece)$|^there are \d[^ ]* [a-z]+ in (a|an|one|each) [a-z]+$",
)

GENERAL_RULES = Phrases(r"all|every|an? ([^ ]+ ){1,3}has|(one|some|two|three) of (the|these)(?! .*ing( |$))")

# What there is to choose among, and no more.
GROUPS = Phrases(
    r"(two|three|four|five|six|[2-9]|several|a few) ((?!of )[^ ]+ ){1,3}"
    r"(are (shown|pictured|displayed|drawn|visible|standing|sitting|lying|parked)|stand)"
    r"( here| side by side| (in|on|at|by|near) (a|an|the|this) [^ ]+)?"
)

# Words copied from the picture, and not someone's view of them.
TRANSCRIPTIONS = Phrases(
    r"(it|the ([^ ]+ )?(sign|label|poster|note|banner|caption|text|inscription|plaque|sticker|tattoo|shirt|card"
    r"|screen)) (says|reads) (: )?<quote>"
)

PROVENANCE = Phrases(
    r"(was|were) (taken|found|spotted|bought|captured|sent|photographed|picked|scanned)|(is|are|comes?) from"
)

# Says what sort of picture it is or where it comes from. It stays, unless that is what is asked.
BACKGROUND = Phrases(
    PROVENANCE.source,
    r"(image|picture) shows an? [a-z]+ (line|web|chain|grid|chart|graph|diagram|circuit|plot)",
    r"(chart|graph|table|diagrams?|map|figure|plot|passage|model|legend|images|square) (shows?|lists?|describes?"
    r"|gives?|compares?)",
    r"(this|it) is an? ([a-z]+ )?(plan|map|chart|graph|screenshot|menu|receipt|x-ray|scan|diagram|page|form"
    r"|schedule|bill)",
    r"(is|are) (written )?in [a-z]+(ese|ish|ian|man|ch|ic|ean)$|(blurry|blurred|cropped|rotated)$",
    r"these are ([a-z]+ )?(photos|pictures|images|scans|screenshots)",
    r"(this|it|the [a-z]+) is an? ([a-z]+ )?((photo|picture|image|frame|still) from|view|close-up|crop)",
    r"is the original",
    r"yesterday|today|(last|this) (night|week|month|year|morning)|ago|came (with|in|from)",
    r"(manual|box|label) is missing",
    r"^the [^ ]+ (line|bars?|curve|dots?) (is|are)",
)

# What happened at another time.
HISTORY = Phrases(
    r"(after|since|until|during|whenever) (?!all)[^ ]+|when (i|we|it)(?! (saw|took|looked))|(in|from) (1[5-9]|20)\d\d",
    r"(last|next) (spring|summer|autumn|fall|winter|[a-z]+day)|(started|began|keeps) [^ ]+",
    r"in (january|february|march|april|may|june|july|august|september|october|november|december)",
)

# Says what the reply should be like, or what counts towards it.
ABOUT_THE_REPLY = Phrases(
    r"(will|would) (do|suffice|help|be (great|nice|good|fine|helpful|ideal|useful))$",
    r"(is|are) (enough|sufficient|plenty)$",
    r"(should|must|can) be (kept|left|preserved|ignored|omitted|skipped|listed|included|excluded)",
    r"(words|lines|sentences|characters|paragraphs) (long|or (less|fewer)|at most|max)|counts? (too|as)|(in|ex)cluded$",
    r"^(?!it |that |this |he |she )[a-z]+ is (fine|ok|okay)$",
    r"^the (format|tone|style|length|wording|language) (should|must|needs to)|^the format is",
    r"(ok|okay|fine) to (say|guess)",
    r"^you (can|may) (say|answer|reply|guess)",
    r", please$|^your (reply|response|output|description|summary)|i mean$|(hard|difficult) for me",
    r"(photo|picture|image|lighting) is (a bit |a little |quite )(dark|poor|bad|grainy)",
)

# Words with no verb that say which thing is meant, or what form the answer takes.
NARROWINGS = Phrases(
    r"(the|this|that|left|right|top|bottom|big|small|first|second|last) ones?",
    r"(top|bottom|upper|lower) (left|right|row|corner)",
    r"brief(ly)?|short|concise(ly)?|detail(s|ed)?|roughly|approximately|exactly|only|just|words?|sentences?",
    r"bullets?|json",
    r"paragraphs?|names|nearest|ballpark|^(looking|asking|trying|hoping|needed) (for|to)",
    r"list|format|max(imum)?|english|terms|steps?|guess(es|ing)|explanations?|reasons?|name|units|asap|quick(ly)?",
    r"example",
    r"(image|photo|picture|page|figure|fig|question|part|row|column) (\d+|[a-d]|above|below)|etc|foreground|background",
)

# The speaker's own situation, which an answer may need.
SITUATIONS = Phrases(
    r"(i|we) ([a-z]+ ){0,3}(need|want|plan|like|love|bought|found (it|this|these|them)|took|made|ordered|live|work"
    r"|use|own"
    r"|ate|received|lost|forgot|tried|drew|wrote|paid|spent|saw (this|these|it)|understand|speak|prefer|weigh|earn"
    r"|stayed)",
    rf"(i|we) (walk|drive|run|cycle) (at )?{NUMBER}",
    r"(i|we) (can|could|do) not (read|tell|know|remember|recall|see (well|much|very))|i have never",
    r"(i|we) (am|are) (a|an|new|blind|allergic|colou?rblind|visually|vegan|vegetarian|pregnant|diabetic"
    r"|[a-z]+ing (to|for|a|an|the|[a-z]+ing))",
    r"(i|we) ((am|are) (about|due|off) to|have to)(?! (say|admit|disagree|insist|bet|guess|go with))",
    r"(i|we) can not (have|eat|drink|use|afford|walk|hear)",
    r"(i|we) have (a|an|[$€£]?\d[^ ]*|two|three|four)(?! (hard|tough) time)",
    r"(is|are|in|on|from|of|for|at|to|near|outside|behind) (my|our)|(sent|gave) me|^(my|our) (?!eyes )[^ ]+",
)

# Beside an open question, these are about the speaker too.
LOOSE_SITUATIONS = Phrases(r"(i|we) (am|are|was|were|will|have|had|got|keep|left|found)|^(my|our)")

MEASURES = Phrases(
    r"(opens|closes|leaves|starts|arrives) at [^ ]+|[$€£¥][^ ]+|\d[^ ]*%",
    r"(\d[^ ]*|one|two|three|four|five|six|ten|twenty) (degrees|°|minutes|hours|days|weeks|months"
    r"|seconds|[ckm]?m|[km]?g|m?l|miles|feet|inches|meters|pounds|lbs?|oz|cups|dollars|euros|percent|[ap]m|mph|volts)",
)

AMOUNTS = Phrases(
    r"[^ ]*\d[^ ]*|two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|dozen|half|twice|third|rest"
)
