"""Text as plain words, so that two spellings of one thing compare as equal."""

import re
import unicodedata


def normalized(text: str) -> str:
    """Words without case, accents or punctuation. A decimal point between digits stays."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return " ".join(re.findall(r"\d+\.\d+|\w+", plain))


def stems(text: str) -> list[str]:
    """The words of normalized text, without the commonest English endings."""
    return [re.sub(r"(?<=\w{3})(ies|ing|es|ed|[sey])$", "", word) for word in text.split()]
