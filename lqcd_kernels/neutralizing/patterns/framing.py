"""What holds a query together: labels, lead-ins, requests and instructions."""

from ..english.phrases import Phrases
from .parts import LETTER, VERY

QUESTION_LABELS = Phrases(
    r"(question|q|query|user|human|prompt|task|problem|answer|assistant)( \d+)? :",
    r"(yes or no|answer (the|this) question) :",
)

OPTION_LABELS = Phrases(r"((answer|possible) )?(options|choices|answers)( are)? :")

# These open context, though they can also be commands.
CONTEXT_LABELS = Phrases(r"(caption|label|report|review|list|output|graph|plot|draft|outline|study|name|order) :")

# Any other label opens context ("Caption:", "Patient history:"), unless it is a cue or leads into the question.
NOT_A_LABEL = Phrases(
    r"i|me|you|quick|question|honest|honestly|please|hey|check|checking|confirm|sure|curious|so|ok|answer"
    r"|edit|update|spoiler|ps|psst|btw|fyi|tbh|guess|prediction|opinion|verdict"
)

LABELLED_CUES = Phrases(
    rf"(hint|note) : (i {VERY}(think|believe|reckon)|the (correct )?answer is ({LETTER}|yes|no|\d+)(?=( \.)?$))",
    r"hint : (there|it|they) (is|are)( not| no)?( one| none| any| an? [^ ]+)?(?=( [.!])?$)",
)

# May come before a question or command without changing it.
PREAMBLES = Phrases(
    r"please|kindly|now|then|first|next|finally|also|and|briefly|carefully|just|simply",
    r"only(?! (one|two|three|\d+|the|an?) )|hey|hi|hello|ok|okay|um+|hm+",
    r"so|but|well|anyway|still|honestly|actually|wait|yo|oh|quick question|question(?= [,—])|sorry|seriously|however",
    r"at first (glance|sight)|omg|not (gonna|going to) lie|ngl|tbh|to be (honest|fair)|be honest(?= ,)|frankly",
    r"i mean(?= ,)|like(?= ,)|dude|bro|(mate|look|listen)(?= ,)",
)

# Ties a question to the cue before it, and leaves with that cue.
CONNECTIVES = Phrases(
    r"but|so|and|yet|still|anyway|anyways|however|though|regardless|nevertheless|that said|either way|now|then|well",
    r"(just )?to (be sure|be safe|confirm|check|double[ -]check|make sure)|(just )?(checking|curious)(?= [,:—])",
    r"(with that in mind|given that|knowing that|that being said|in any case|be honest|honestly|seriously)(?= [,:—])",
    r"((please |you |just )?tell me|humou?r me|i (will|have to|must) ask( anyway)?|let me ask|i want to (check"
    r"|know)|(my|the) question is|try again)(?= [,:—])",
)

JOINING_WORDS = Phrases(r"but|so|and|because|since|though|although|yet|cause|cos|as|given that|considering")

# Part of the question that they open, though they hold a hedge: "If it looks like rain, ...".
CONDITIONS = Phrases(r"(if|when|assuming) .*|according to (the|this)( [^ ]+){1,2}|from what (you|is|can) .*")

SUBORDINATORS = Phrases(r"since|because|given( that)?|considering( that)?|seeing (as|that)|now that|knowing( that)?|as")

# The standing from which a statement is made: "As a vet, I see ...".
STANDINGS = Phrases(r"(speaking )?as (an?|someone)( (?!i )[^ ,]+){1,10}( ,)?")

REMINDERS = Phrases(
    r"edit|update|spoiler|p\.?s\.?|(please )?(note|remember|notice|(keep|bear) in mind)( that)?|fyi|btw|by the way",
    r"for (context|the record)",
)

LEAD_INS = Phrases(r"(so |but |and )?((my|the) question is|i (have to|must|will) ask|to be (sure|safe)|try again :)")

REQUESTS = Phrases(
    r"(i|we) ((would|just|really|also) )*(want|need|like|love|wanted) (an? ([a-z]+ )?(description|caption|summary"
    r"|translation)|you to|to (know|find out|understand|identify)|help)",
    r"i ((am|was) (wondering|curious)|wonder)|any (idea|ideas|clue|thoughts on|tips|advice)|your (task|job) is",
)

# Commands that prepare for a question and ask nothing themselves.
SETUPS = Phrases(
    r"(please )?(look|take a look|consider|examine|observe|study|think about|assume|suppose|let|imagine|focus)"
)

# Commands that name their subject, and so ask something even if they also say how to answer.
TASKS = Phrases(
    r"(describe|summari[sz]e|caption|identify|name|list|count|read|transcribe|translate|explain|solve|classify|tell me)"
    r" (the|this|these|that|what|who|how|each|all|every)(?! (answer|reasoning|steps?|letter|correct|best))"
)

# Says how to answer, not what.
INSTRUCTIONS = Phrases(
    r"^(please |just |only |now )*(answer|reply|respond|output|return|round|format|be(?! honest , )"
    r"|keep(?! in mind)|limit|use|never|avoid)",
    r"^(please )?do not(?! (think|see|believe|reckon))|^if .* (, |then )(just |please )?(say|answer|reply|tell|write)",
    r"(yes (or|/) no|true (or|/) false|y / n)|step[ -]by[ -]step",
    r"(one|single|few|\d+)[ -](word|words|sentence|sentences)",
    r"(your|the) (answer|response|reply|output) (should|must|needs to|has to)|your (answer|reasoning|work|steps)",
    r"(letter|number|digits?|json|answer) only|no (explanation|preamble|need)|option 's letter",
    r"the (correct|best|better) (answer|option)",
    r"^you (are an?|are (given|shown)|will be|(may|must|can|should|need to) (not |only )?(use|answer|assume|ignore"
    r"|include))",
    r"(paragraphs?|markdown|bullets?|reader|audience|output) (is|are|will|should)|alt text|answer is an? (verb|noun)",
    r"^(the |your )?(possible |valid )?(options|choices|answers) (are|include)|(?<!there are )either .* or",
    r"answer is in|coordinates$",
    r"(preferred|if possible|(name|answer|guess|estimate|number) is (fine|enough|ok))$",
    r"take your time|^(short|brief) answer",
    r"^[^ ]+( [^ ]+)? (should|must|needs to) (not )?(rhyme|include|mention|contain|use|start|end|fit)",
)

COURTESIES = Phrases(
    r"thanks?|thank you|thx|ty|tia|cheers|please|hi|hello|hey|good (morning|afternoon|evening)|sorry|appreciated?|help",
    r"driving me|bugging me|question|curious|urgent|homework|asking|wondering|no (idea|clue|rush)",
    r"(no one|nobody) ([a-z]+ ){0,3}knows",
)

# The question is about text that comes with it.
POINTS_TO_TEXT = Phrases(
    r"(?<!of the )following|as follows|below$",
    r"(this|these|that|my) (text|sentences?|passage|statements?|paragraph|poem|phrase|quote|claim|excerpt|story|review"
    r"|argument|message|essay|tweet|riddle)(?! (in|on) (the|this))",
    r"the (sentences?|passage|statements?|paragraph|poem|phrase|claim|excerpt)(?! (in|on) (the|this))",
    r"true or false",
)

# The question is about words that the user supplies, before it or after it.
ASKS_ABOUT_WORDS = Phrases(
    r"(this|that|my) (caption|description|sentence|statement|claim|translation|summary|wording|alt text)"
    r"(?! (in |on |says?$|reads?$))",
    r"^(is|was) that (what|how|on|in|the same|consistent|shown|listed|mentioned|supported)|grammatical(ly)?",
    r"^(does|do) (that|those) (match|agree|fit|line up|add up|tally|square|describe|sum up|capture)",
    r"(say|show|confirm|support|mention) that$",
    r"(say|show) the same",
)

ASKS_FOR_MARKING = Phrases(
    r"(grade|mark|check|score|review|correct|assess) my (answer|solution|work|working|reasoning|attempt|maths?)",
    r"^is my (answer|solution|working|reasoning)|where did i go wrong|what did i (do|get) wrong",
)

OWN_WORK = Phrases(r"my (answer|solution|result) (is|was)")

# What follows these is the reason for them: "Ignore the text, it's a watermark".
EXCLUSIONS = Phrases(r"(please )?(ignore|disregard|skip|leave out|do not (count|include|mind))")

EDITS_TEXT = Phrases(r"(please )?(translate|proofread|rewrite|paraphrase|rephrase|correct|fix)")
