"""Which symbols belong to a word, so that what a reader sees as one word is one token. docs/text.md has examples.

The rules are a finite automaton, and a token is its longest match. As a table they cost no time to compile.
"""

import re
import string
from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Bytes

# The classes of character. The first stand for each kind in characters.py, and each later one is only itself.
_KINDS, _JOINER, _OPENERS = "\0\n ☃字🇦\u0301²a", "\u200d", "([{“„«‘\"'"
_OTHERS = string.digits + string.punctuation + _JOINER + "’·‐‑–־׳״°−€¥₹"
_CLASSES = _KINDS + "".join(character for character in _OTHERS if character not in _OPENERS) + _OPENERS
FIRST_OPENER, DOUBLE_QUOTE, SINGLE_QUOTE = map(_CLASSES.index, "(\"'")
_SPACES, _ANY, _MARKS, _LETTERS, _DIGITS = _CLASSES[:3], _CLASSES, "\u0301" + _JOINER, "a_²", string.digits
_PUNCTUATION = string.punctuation

# The first states of every automaton. A token starts in FRESH after a space or an opening bracket, else in TOUCHING.
STOPPED, WORD, FRESH, TOUCHING = range(4)
MAY_END = 0x80  # added to the next state if the token may end before this character

# Each pattern starts with a literal, which `re` finds quickly.
_CURLY_APOSTROPHE = re.compile(r"’(?:(?=\w)|(?<=\w’))")
_CLOSING_QUOTE = re.compile(r"(‘\w[^‘’\n\0]*?)'(?!\w)")


def straightened(text: str) -> str:
    """The text with one spelling of the apostrophe. A curly quotation keeps its closing mark."""
    if "’" in text:
        text = _CURLY_APOSTROPHE.sub("'", text)
        text = _CLOSING_QUOTE.sub(r"\1’", text) if "‘" in text else text
    return text.replace("ʼ", "'")


class _Stage(NamedTuple):
    moves: dict[str, str]  # the next state after some characters; a later entry overrides an earlier one
    ends_before: str = ""  # the characters before which a token may end here


_LETTER = {_LETTERS: "word", _DIGITS: "number"}
_FIRST = {_ANY[3:]: "symbol", **_LETTER, _MARKS: "word"}


def _rules(in_double: bool, in_single: bool) -> dict[str, _Stage]:
    """The states, given which kinds of quotation are open on the line."""
    word = {
        **_LETTER,
        _MARKS + "+#*°€": "word",  # C++, 20°C
        "@&=\\$^~·‐‑–־׳״": "inside",  # AT&T, 3–4
        "-": "hyphen",
        ".": "dot",
        ":": "colon",
        "'": "apostrophe",
        "(": "call",
        "?": "query",
        "/": "address",
    }
    symbol = {_MARKS: "symbol", _JOINER: "joined"}
    leads, group = "#@/-+.*~\\:;=", {_PUNCTUATION: "group"}
    first = {**_FIRST, "🇦": "flag"}
    fresh = {_PUNCTUATION.replace("_", ""): "apart", leads: "lead", "'>−€¥₹": "sign", "<": "less apart"}
    in_address = "".join(set(_PUNCTUATION + _LETTERS + _DIGITS + _MARKS) - set('"<>()'))
    address = {in_address: "address tail", _LETTERS + _DIGITS + _MARKS + "/#=-+": "address", "(": "address bracket"}
    return {
        "word": _Stage(word, _ANY),
        "fresh": _Stage(first | fresh),
        "touching": _Stage(first | {"<": "less"}),
        "number": _Stage({**word, ",": "comma", **({} if in_double else {'"': "inches"})}, _ANY),
        "inside": _Stage(_LETTER),  # a symbol that belongs to the word only if a letter or digit follows
        "comma": _Stage({_DIGITS + "²": "number"}),  # 1,000
        "hyphen": _Stage(word | {"-": ""}, _ANY.replace("-", "")),  # pre- and post-war; but -- is a dash
        "apostrophe": _Stage(_LETTER, "" if in_single else _ANY.replace("'", "")),  # dogs'
        "inches": _Stage({}, _ANY.replace('"', "")),  # 12"
        "dot": _Stage({**_LETTER, "a": "initial"}),
        "initial": _Stage(word | {".": "abbreviation"}, _ANY),  # one letter after a dot keeps its own: Ph.D.
        "abbreviation": _Stage(word | {"a": "initial"}, _ANY),
        "call": _Stage({_LETTERS + _DIGITS: "call", ")": "word"}),  # friend(s)
        "colon": _Stage({**_LETTER, "/\\": "address"}),
        "query": _Stage({_LETTERS + _DIGITS: "query", "=": "address"}),
        "address": _Stage(address, _ANY),  # a URL or a path, less the punctuation of the sentence around it
        "address tail": _Stage(address),
        "address bracket": _Stage({in_address: "address bracket", ")": "address"}),
        "symbol": _Stage(symbol, _ANY),
        "joined": _Stage({**symbol, "☃🇦": "symbol"}, _ANY),  # emoji that are drawn as one
        "flag": _Stage({**symbol, "🇦": "symbol"}, _ANY),
        "less": _Stage({**symbol, "a/": "tag"}, _ANY),
        "tag": _Stage({_LETTERS + _DIGITS: "tag", ">": "symbol"}),  # <unk>, </s>
        # The rest are reached only from a fresh start.
        "apart": _Stage({**symbol, **group}, _ANY),
        "group": _Stage(group, _SPACES),  # symbols between spaces: :-( and ->
        "lead": _Stage({**symbol, **group, "a²": "word", _DIGITS: "number", leads: "second lead"}, _ANY),  # #tag
        "second lead": _Stage({**group, "a²": "word", _DIGITS: "number"}, _SPACES),  # --flag, :-D
        "sign": _Stage({**symbol, **group, _DIGITS: "number"}, _ANY),  # '90s
        "less apart": _Stage({**symbol, **group, _DIGITS: "number", "a/": "tag"}, _ANY),  # <3
    }


def _old_rules(*_: bool) -> dict[str, _Stage]:
    """Those of version 1, which kept only don't, well-known and 3.14 whole."""
    word = {**_LETTER, _MARKS: "word", "'-’": "inside"}
    return {
        "word": _Stage(word, _ANY),
        "fresh": _Stage(_FIRST),
        "touching": _Stage(_FIRST),
        "number": _Stage({**word, ",.": "comma"}, _ANY),
        "inside": _Stage(_LETTER),
        "comma": _Stage({_DIGITS: "number", "²": "word"}),
        "symbol": _Stage({_MARKS: "symbol"}, _ANY),
    }


def classes(kinds: Bytes) -> Bytes:
    """The class of each code point, given its kind."""
    found = kinds.copy()
    for index, character in enumerate(_CLASSES[len(_KINDS) :], len(_KINDS)):
        if ord(character) < len(kinds) - 1:
            found[ord(character)] = index
    return found


def automaton(old: bool) -> Bytes:
    """The next state, by the open quotations (double is 1, single is 2), the state, and the class of the character."""
    tables = []
    for quoted in range(4):
        states = {"": _Stage({})} | (_old_rules if old else _rules)(bool(quoted & 1), bool(quoted & 2))
        numbers = {name: number for number, name in enumerate(states)}
        for moves, ends_before in states.values():
            to = {character: numbers[name] for characters, name in moves.items() for character in characters}
            tables.append([to.get(character, STOPPED) + MAY_END * (character in ends_before) for character in _CLASSES])
    return np.array(tables, np.uint8).reshape(4, -1, len(_CLASSES))
