"""Matches personal names regardless of word order, case and accents, and derives ids from them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable

GROUP_WORDS = ("group", "grup", "team", "pair", "equipe", "binome")
# Letters that Unicode normalisation does not decompose.
TRANSLITERATIONS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
COMMON_WORD_COUNT = 50  # a word that occurs in this many names identifies nobody
MAX_ID_BYTES = 100
WINDOWS_RESERVED_NAME = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


def split_words(text: str) -> list[str]:
    """Return the words of `text`, case-folded and without accents or punctuation."""
    folded = unicodedata.normalize("NFKD", text).casefold().translate(TRANSLITERATIONS)
    # Strip only Latin, Greek and Cyrillic accents: in other scripts, combining marks are letters.
    folded = re.sub("[\u0300-\u036f'’]", "", folded)
    return "".join(char if _is_word_character(char) else " " for char in folded).split()


def _is_word_character(char: str) -> bool:
    return unicodedata.category(char)[0] in "LMN"


def normalize_text(text: str) -> str:
    """Return the words of `text` joined by spaces, or `text` itself if it has no word."""
    return " ".join(split_words(text)) or text


def sort_name_words(name: str) -> str:
    """Return the words of `name` in sorted order: "Ada Test" and "TEST, Ada" give "ada test"."""
    return " ".join(sorted(split_words(name)))


def normalize_accents(name: str) -> str:
    """Return `name` stripped and in NFC form. macOS stores filenames decomposed."""
    return unicodedata.normalize("NFC", name).strip()


def strip_non_ascii(text: str) -> str:
    return text.encode("ascii", "ignore").decode()


def make_safe_id(name: str) -> str:
    """Return `name` without characters that are special in globs, HTML, CSV or file paths."""
    safe = "".join(char if _is_word_character(char) or char in " .-@" else "_" for char in name)
    safe = safe.encode()[:MAX_ID_BYTES].decode(errors="ignore").lstrip(" .-@").rstrip(" .")
    return f"_{safe}" if WINDOWS_RESERVED_NAME.fullmatch(safe) else safe or "student"


def get_name_variants(name: str) -> set[str]:
    """Return the words of `name` concatenated in sorted order and in every rotation.

    Rotations are needed because Canvas writes "Ada B. Test" as "testadab".
    """
    words = split_words(name)
    orders = [sorted(words), *(words[i:] + words[:i] for i in range(len(words)))]
    return {"".join(order) for order in orders} - {""}


def is_same_name(first: str, second: str) -> bool:
    return not get_name_variants(first).isdisjoint(get_name_variants(second))


class NameIndex[T: Hashable]:
    """Looks up items by personal name. Two names match if they share a variant."""

    def __init__(self) -> None:
        self._items_by_variant: dict[str, set[T]] = defaultdict(set)
        self._items_by_word: dict[str, set[T]] = defaultdict(set)
        self._words_by_item: dict[T, set[str]] = defaultdict(set)

    def add(self, item: T, name: str, *aliases: str, suffix: str = "") -> None:
        """Index `item` under `name` and `aliases`, both with and without `suffix` appended."""
        for variant in set().union(*map(get_name_variants, (name, *aliases))):
            self._items_by_variant[variant].add(item)
            self._items_by_variant[variant + suffix].add(item)
        for word in split_words(name):
            self._items_by_word[word].add(item)
            self._words_by_item[item].add(word)

    def find_matches(self, name: str) -> set[T]:
        """Return the items whose name or alias matches `name`."""
        return set().union(*self._get_items_per_variant(name))

    def find_partial_matches(self, name: str) -> set[T]:
        """Like `find_matches`, but fall back to names with more or fewer words than `name`.

        Either side may omit a middle name, and a file may be named after a first name only.
        """
        if matches := self.find_matches(name):
            return matches
        words = set(split_words(name))
        items_per_word = [self._items_by_word[word] for word in words]
        if longer_names := set.intersection(*items_per_word):
            return longer_names
        candidates = (items for items in items_per_word if len(items) < COMMON_WORD_COUNT)
        return {item for item in set().union(*candidates) if self._words_by_item[item] <= words}

    def has_namesakes(self, name: str) -> bool:
        """Return whether several items share a variant of `name`."""
        return any(len(items) > 1 for items in self._get_items_per_variant(name))

    def list_namesake_sets(self) -> list[set[T]]:
        """Return each set of items that share a variant. The sets may overlap."""
        return [items for items in self._items_by_variant.values() if len(items) > 1]

    def _get_items_per_variant(self, name: str) -> list[set[T]]:
        return [self._items_by_variant.get(variant, set()) for variant in get_name_variants(name)]
