"""The one rule for people's names, in manifests, folders, partitions and galleries."""

import unicodedata

from gaitfuse.errors import GaitfuseError

_JOINERS = "\u200c\u200d"  # invisible, but they shape Persian and Indic words, so a shown name keeps them


def clean_name(name: str) -> str:
    """The name as it is stored and shown: in NFC, with single plain spaces and no invisible characters."""
    if not isinstance(name, str):
        raise GaitfuseError(f"a person's name is text, not a {type(name).__name__}")
    visible = "".join(letter for letter in name if letter in _JOINERS or unicodedata.category(letter) != "Cf")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def name_key(name: str) -> str:
    """Equal for two spellings of one name, which differ in case, spacing, letter width or invisible characters."""
    letters = "".join(letter for letter in clean_name(name) if letter not in _JOINERS)
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", letters).casefold()).split())


class Spellings:
    """Gives every spelling of a name the first one that was seen."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        return self._first.setdefault(name_key(name), clean_name(name))
