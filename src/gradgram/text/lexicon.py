"""Read the words that the option `vocab` names: a list, a file of a word a line, or the first column of a lexicon."""

import os
import re
from collections.abc import Iterable

from gradgram.errors import GradgramError
from gradgram.runtime.files import PathLike, reading, suffix

_FIRST_COLUMN = r"(?m)^(?!;;;)[^\S\n]*(\S+)"  # ;;; starts a comment in CMUdict
_PRONUNCIATION = re.compile(r"(.+)\(\d+\)")  # CMUdict's READ(2)
_SYMBOL = re.compile(r"<eps>|#\d+")  # in Kaldi's words.txt
_NOT_LISTS = (".csv", ".json", ".jsonl", ".parquet", ".gg", ".arpa", ".lm", ".model")


def _read(path: PathLike, encoding: str, verbatim: bool) -> list[str]:
    cure = "Give `vocab` a text file with a word at the start of each line."
    if suffix(path) in _NOT_LISTS:
        raise GradgramError(f"{path} is not a list of words. {cure}")
    try:
        with reading(path, encoding) as file:
            text = file.read().removeprefix("\ufeff").replace("\r", "\n")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise GradgramError(f"{path} is not {encoding} text. Convert it to that encoding, as iconv does.")
    words = dict.fromkeys(re.findall(_FIRST_COLUMN, text, re.ASCII if verbatim else re.UNICODE))
    if "<eps>" in words:
        words = {word: None for word in words if not _SYMBOL.fullmatch(word)}
    return [word for word in words if not ((again := _PRONUNCIATION.fullmatch(word)) and again[1] in words)]


def words_of(vocab: PathLike | Iterable[str], encoding: str, verbatim: bool = True) -> list[str]:
    """Only ASCII white space ends a `verbatim` word."""
    is_file = isinstance(vocab, str | os.PathLike)
    words = _read(vocab, encoding, verbatim) if isinstance(vocab, str | os.PathLike) else list(vocab)
    if not words:
        raise GradgramError(f"There are no words in {vocab if is_file else '`vocab`'}. Give some.")
    for word in words:
        if not (isinstance(word, str) and word and "\0" not in word):
            raise GradgramError(f"{word!r:.40} in `vocab` is not a word. Give strings that are not empty.")
    return words
