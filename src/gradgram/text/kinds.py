"""Tell what a file holds, from its name and its first bytes."""

import re
from enum import Enum

from gradgram.errors import GradgramError
from gradgram.options.reading import Reading
from gradgram.runtime.files import suffix
from gradgram.text.delimited import find_header

OPENING = 1 << 16  # bytes, once unpacked, that decide a file's kind


class Kind(Enum):
    """Each value is what a message calls such a file."""

    PROSE = "plain text"
    JSON_LINES = "JSON lines"
    JSON = "JSON"  # an array, or objects that each take several lines
    DELIMITED = "CSV"
    PARQUET = "Parquet"
    IDS = "token ids"
    MODEL = "a model"
    KENLM = "a KenLM binary model"
    PAGE = "a gradgram page"
    ARCHIVE = "an archive or an office document"
    MEDIA = "a picture, a sound or a PDF"
    BINARY = "binary data"


RECORDS = (Kind.JSON_LINES, Kind.JSON, Kind.DELIMITED, Kind.PARQUET)
MODELS = (Kind.MODEL, Kind.KENLM)
CURES = {  # for each kind that holds nothing to read
    **dict.fromkeys(MODELS, "Text belongs here: check the order of the arguments."),
    Kind.PAGE: "Give the text that it was made from.",
    Kind.ARCHIVE: "Unpack it and give the folder, or save it as text or CSV.",
    Kind.MEDIA: "Give a text file.",
    Kind.BINARY: "Give a text file or, if it holds token ids, use `tokens='ids'`.",
}
SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".jl", ".jsonlines", ".ldjson"), Kind.JSON_LINES),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), Kind.DELIMITED),
    **dict.fromkeys((".parquet", ".pq"), Kind.PARQUET),
    **dict.fromkeys((".gg", ".arpa"), Kind.MODEL),
    ".json": Kind.JSON,
}
_SIGNATURES = re.compile(
    rb"""(?P<PARQUET> PAR1\x15 )
    | (?P<MODEL> .{5}\0\0\0\{" | \#\ gradgram\ \{
        | (?:\xef\xbb\xbf)? (?:[^\n]*+\n){0,40}? \\data\\ \s++ ngram \s+ 1 \s* = )
    | (?P<KENLM> mmap\ lm\ http )
    | (?P<PAGE> \s* <!doctype\ html> .{0,999}? <meta\ name="generator"\ content="gradgram )
    | (?P<ARCHIVE> PK\x03\x04 | 7z\xbc\xaf | Rar!\x1a | \xd0\xcf\x11\xe0 | .{257}ustar[\0\ ][0\ ] )
    | (?P<MEDIA> \x89PNG | \xff\xd8\xff | GIF8[79]a | %PDF- | RIFF.{4}(?:WEBP|WAVE) | fLaC\0 | OggS\0 | ID3[\2-\4] )
    | (?P<BINARY> \x93NUMPY | \x7fELF | \x80[\2-\5] | SQLite\ format\ 3\0 | ARROW1\0 | \xff{4} )""",
    re.VERBOSE | re.DOTALL,
)
_JSON_RECORD = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_JSON_ARRAY = re.compile(r'\s*\[\s*(?:[{"\]]|$)')
_WHOLE_LINE = re.compile(r'\s*(?:[^\r\n]*[}"][ \t]*[\r\n]|[^\r\n]*$)')
_PLAIN_HEADER = re.compile(r'"?\w*"?(?:[,;\t|]"?\w[\w .-]*"?)+[\r\n]')


def _decoded(opening: bytes, options: Reading) -> str:
    return opening.decode(options.encoding, "replace").removeprefix("\ufeff")


def kind_of(path: str, opening: bytes, options: Reading) -> Kind:
    """A file whose name does not say, such as a pipe, holds records if it opens with a record or a header."""
    ending = suffix(path)
    if ending in (".bin", ".npy") and options.tokens == "ids":
        return Kind.IDS
    if signature := _SIGNATURES.match(opening):
        return Kind[str(signature.lastgroup)]
    if (ending == ".bin" and b"\0" in opening) or (ending not in ("", ".txt", *SUFFIXES) and bytes(8) in opening):
        return Kind.BINARY
    named, text = SUFFIXES.get(ending), _decoded(opening, options)
    if named in (Kind.JSON, Kind.JSON_LINES) or (
        named is None and _JSON_RECORD.match(text) and (not ending or has_field(Kind.JSON, opening, options))
    ):
        return Kind.JSON if _JSON_ARRAY.match(text) or not _WHOLE_LINE.match(text) else Kind.JSON_LINES
    if named is None and (line := _PLAIN_HEADER.match(text)) and find_header(line[0], options.field):
        return Kind.DELIMITED
    return named or Kind.PROSE


def has_field(kind: Kind, opening: bytes, options: Reading) -> bool:
    """Whether a JSON or CSV file opens with the text's field, as one of settings or of labels does not."""
    text = _decoded(opening, options)
    if kind is Kind.DELIMITED:
        return find_header(text, options.field) is not None
    names = (options.field, options.field.rpartition(".")[2])
    return any(re.search(rf'"{re.escape(name)}"\s*:\s*["\[n]', text) for name in names)


def refusal(path: str, kind: Kind) -> GradgramError:
    return GradgramError(f"{path} is {kind.value}, not text. {CURES[kind]}")
