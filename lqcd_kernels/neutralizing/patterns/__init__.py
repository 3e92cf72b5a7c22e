"""The phrases that the default neutralizer knows, by kind. Data only.

Each is a regular expression over lower-case words one space apart, with contractions spelled out ("is not", "i am"),
punctuation as words of its own, and quoted text as `<quote>`.
"""
