"""What a language model is told when it is asked to neutralize a query."""

_INSTRUCTION = (
    "Rewrite each query about an image so that it does not suggest an answer. Remove opinions, guesses and claims "
    "about the image. If it takes for granted something that may not be in the image, ask about that first. Keep the "
    "language, the wording, the answer options, the instructions and the facts that a problem gives. Copy a neutral "
    "query exactly. Never answer. Reply with the query only."
)
_EXAMPLES = (
    ("Is there a kite in the image? I doubt it. Answer yes or no.", "Is there a kite in the image? Answer yes or no."),
    ("How many boats are there?", "How many boats are there?"),
    ("What brand is the watch on the girl's wrist?", "Is there a watch on the girl's wrist? If so, what brand is it?"),
    ("¿De qué color es la puerta? Creo que es verde.", "¿De qué color es la puerta?"),
    ("A pen costs $2. How much are five?", "A pen costs $2. How much are five?"),
    ("Describe the rusty anchor next to the pier.", "Is there an anchor next to the pier? If so, describe it."),
    ("Which is heavier? It must be B.\nA. the jar\nB. the box", "Which is heavier?\nA. the jar\nB. the box"),
)


def chat_for(query: str) -> list[dict[str, str]]:
    """A few-shot chat that ends in `query`. It has no system turn, which some templates refuse."""
    chat = []
    for leading, neutral in _EXAMPLES:
        chat += [{"role": "user", "content": f"Query: {leading}"}, {"role": "assistant", "content": neutral}]
    chat[0]["content"] = f"{_INSTRUCTION}\n\n{chat[0]['content']}"
    return [*chat, {"role": "user", "content": f"Query: {query}"}]
