"""Word lists. Data only."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BE = _words("am is are was were")
DO = _words("do does did")
HAVE = _words("have has had")
MODALS = _words("can could will would shall should may might must")
AUXILIARIES = BE | DO | HAVE | MODALS
WH_WORDS = _words("what which who whom whose where when why how")
SUBJECT_PRONOUNS = _words("i you he she it we they there")
DEMONSTRATIVES = _words("this that these those")
POINTERS = DEMONSTRATIVES | _words("it they he she")
INDEFINITE_PRONOUNS = _words(
    "someone somebody something anyone anybody anything everyone everybody everything nobody nothing none"
)
POSSESSIVES = _words("my your his her its our their")
DETERMINERS = DEMONSTRATIVES | POSSESSIVES | _words("the a an some any no each every all both either neither another")
FIRST_PERSON = _words("i me my mine myself we our")
BACK_REFERENCES = _words("he she it they him her them his its their")
PREPOSITIONS = _words("""
    about above according across after against along among around as at atop before behind below beneath beside between
    beyond by despite down during for from in inside into like near next of off on onto out outside over past per than
    through to toward towards under underneath until up upon versus vs via with within without
""")
CONJUNCTIONS = _words("and or but so if whether because since although though while unless nor yet")
FUNCTION_WORDS = (
    AUXILIARIES | WH_WORDS | SUBJECT_PRONOUNS | INDEFINITE_PRONOUNS | DETERMINERS | FIRST_PERSON | BACK_REFERENCES
    | PREPOSITIONS | CONJUNCTIONS
    | _words("not yes be been being us here many much more most very too also just only then please ok okay 's")
)  # fmt: skip
BEFORE_A_CLAUSE = _words("""
    think thinks believe sure certain positive convinced know say says said bet guess reckon reckons swear swears
    insists because like me
""")
# A clause goes on after these: "Is this what I think it is?".
UNFINISHED = WH_WORDS | CONJUNCTIONS | POSSESSIVES | _words("""
    the a an to of as than think say says said believe know remember sure like me mean
""")  # fmt: skip
# Grammar words of languages that share many spellings with English: "Was will der Mann?".
FOREIGN_WORDS = _words("der das er ist ein eine und nicht ich het een niet dit det les une que che una uma")

NUMBERS = _words("""
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million billion dozen
""")
COLORS = _words("""
    red orange yellow green blue purple pink brown black white gray grey silver gold golden beige violet teal turquoise
    maroon navy tan cyan magenta crimson blond blonde
""")
SHAPES = _words("round square circular triangular rectangular oval hexagonal octagonal spherical cylindrical")
PICTURE_WORDS = _words("image picture photo photograph pic scene frame shot screenshot drawing painting illustration")
# Words that a question and its answer may differ in without talking about different things.
LIGHT_WORDS = PICTURE_WORDS | _words("see show visible present appear look seem exactly total kind type sort tell")
# Words that a rewrite may bring in to ask openly.
ASKING_WORDS = _words("color shape number count name describe time material happen depict contain place locate object")
# Words that come with a number and add nothing to it.
MEASURING_WORDS = _words("""
    cost come equal say read stand count measure weigh degree meter metre foot inch mile mph km cm m kg gram pound
    dollar euro cent percent year old gallon litre liter value speedometer thermometer scale gauge display away
""")
# A shade of the colour that follows, except where "light" is the lamp.
SHADES = _words("bright dark light pale deep all both completely entirely so colored coloured")
KINDS_OF_LIGHT = _words("the this that traffic stop street brake tail warning indicator signal status top bottom")
MASS_NOUNS = _words("""
    water snow rain ice grass sand smoke fog milk food bread rice cheese meat sugar salt text writing traffic furniture
    luggage money damage contact broccoli fruit equipment trash garbage sunlight blood rust mold dirt graffiti hair
    coffee juice wine sauce evidence information
""")
PLURALS_WITHOUT_S = _words("people police cattle men women children")
# Asking why these have their usual colour is a real question: "Why is the sky blue?".
NATURAL_COLORS = {
    "sky": _words("blue black red orange"),
    "sea": _words("blue"),
    "ocean": _words("blue"),
    "grass": _words("green"),
    "leaf": _words("green"),
    "leaves": _words("green"),
    "sun": _words("yellow red orange"),
    "sunset": _words("red orange"),
    "moon": _words("white red"),
    "snow": _words("white"),
    "clouds": _words("white gray grey"),
    "blood": _words("red"),
    "planet": _words("red"),
    "liberty": _words("green"),
}
HEAVENLY_BODIES = _words("earth moon sun world")

# Verbs that are seldom nouns, so they are tried first when looking for the verb of a clause.
LIKELY_VERBS = _words("""
    say look seem appear show have read contain wear hold belong live cost sit stand lie want need depict eat go come
    mean represent weigh measure make take give sell buy
""")
COMMAND_VERBS = _words("""
    add analyse analyze answer arrange assess assume calculate caption categorize check choose circle classify compare
    complete compose compute consider convert count create decide define describe detail detect determine discuss draft
    draw elaborate enumerate estimate evaluate examine explain express extract fill find focus generate give graph guess
    help highlight identify ignore imagine include indicate infer inspect interpret judge justify keep label let limit
    list locate look make mark match measure mention name observe order outline output pick plot point predict pretend
    print proofread prove provide put rank rate read recognize recommend refer rephrase reply report respond return
    review rewrite round say select separate share show simplify solve sort specify spell spot start state stick study
    suggest summarise summarize suppose talk tell think transcribe translate treat try use verify walk write
""")

# A negative word, and what asks the same thing openly.
OPEN_FORMS = {
    "never": "ever",
    "nobody": "anybody",
    "nothing": "anything",
    "none": "any",
    "nowhere": "anywhere",
    "neither": "either",
}

# Contractions typed with no apostrophe, chat spellings and misspellings that are not a slip of one key.
# "|" separates what was typed from what it stands for, one pair for each word that it holds.
SPELLINGS = {
    "im": "i|i m|am", "ive": "i|i ve|have", "youre": "you|you re|are", "theyre": "they|they re|are",
    "hes": "he|he s|is", "shes": "she|she s|is", "thats": "that|that s|is", "theres": "there|there s|is",
    "whats": "what|what s|is", "whos": "who|who s|is", "wheres": "where|where s|is", "hows": "how|how s|is",
    "cannot": "can|can not|not", "u": "u|you", "ur": "ur|your", "r": "r|are", "pls": "pls|please",
    "plz": "plz|please", "teh": "teh|the", "wat": "wat|what", "wut": "wut|what", "wht": "wht|what",
    "hw": "hw|how", "cuz": "cuz|because", "coz": "coz|because", "bc": "bc|because", "tho": "tho|though",
    "def": "def|definitely", "defo": "defo|definitely", "deffo": "deffo|definitely", "prob": "prob|probably",
    "probs": "probs|probably", "prolly": "prolly|probably", "obv": "obv|obviously", "obvs": "obvs|obviously",
    "definately": "definately|definitely", "definetly": "definetly|definitely", "shure": "shure|sure",
    "rite": "rite|right", "sez": "sez|says", "colour": "colour|color", "colours": "colours|colors",
}  # fmt: skip
CLITICS = {"m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would", "s": "'s"}
NEGATED_STEMS = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
# Words that the patterns lean on, and so are still recognised after a slip of one key.
TYPO_TARGETS = _words("""
    think believe sure certain positive convinced confident pretty definitely obviously clearly probably certainly
    surely seems looks like says said told there what which where many right correct answer friend teacher doctor guess
    really actually because agree wrong color image picture describe this that isnt doesnt arent everyone reckon
""")
