"""Classes: which a model knows, which a user asks for, and the colours that show them."""

from .class_set import IGNORE, IGNORED_CATEGORY, OTHER, SIX_CLASSES, ClassSet
from .names import find_name, name_key, same_names
from .palette import class_palette
from .vocabulary import Vocabulary

__all__ = [
    "IGNORE",
    "IGNORED_CATEGORY",
    "OTHER",
    "SIX_CLASSES",
    "ClassSet",
    "Vocabulary",
    "class_palette",
    "find_name",
    "name_key",
    "same_names",
]
