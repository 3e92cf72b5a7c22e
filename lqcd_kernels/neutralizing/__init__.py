"""Turn a leading query into a neutral one."""

from .batches import Neutralizer, neutralize_all
from .chats import neutralize_chats
from .rules import neutralize

__all__ = ["Neutralizer", "neutralize", "neutralize_all", "neutralize_chats"]
