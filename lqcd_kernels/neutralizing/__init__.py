"""Turn a leading query into a neutral one."""

from .batches import Neutralizer, neutralize_all
from .chaining import RulesFirst
from .chats import neutralize_chats
from .llm import EndpointNeutralizer, ModelNeutralizer, NeutralizerWarning
from .rules import neutralize

__all__ = [
    "EndpointNeutralizer",
    "ModelNeutralizer",
    "Neutralizer",
    "NeutralizerWarning",
    "RulesFirst",
    "neutralize",
    "neutralize_all",
    "neutralize_chats",
]
