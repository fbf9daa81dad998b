"""Find the sentences in prose, however it is wrapped. These are rules of thumb, not a model of any language."""

import regex

_TITLES = "mr|mrs|ms|dr|prof|st|jr|sr|mt|messrs|mme|mlle|hr|fr|rev|gen|capt|col|lt|sgt"
_ABBREVIATIONS = r"vs|cf|e\.g|i\.e|fig|vol|pp|approx|bzw|nr|ca|vgl|z\.b|d\.h|u\.a"
_CLOSERS = r"""["'”’»«“)\]」』）》]"""
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\u30fc\uff01-\uff60]"

# Each match is the mark that ends a sentence, or a blank line, with the white space after it.
_END = regex.compile(
    rf"""(?=[.!?…।؟。！？\n])(?:
      [.!?…।؟] (?<! \b(?i:{_TITLES}|{_ABBREVIATIONS})\. | (?<![\w'’])(?!I)\p{{Lu}}\. )  # not a title or an initial
        (?: {_CLOSERS}++ \s++ (?!\p{{Ll}}) | \s++ )                  # "Stop!" he said: the sentence goes on
    | [。！？]++ {_CLOSERS}*+ \s*+
    | \n [^\S\n]*+ \n \s*+
    )(?=\S)""",
    regex.VERBOSE,
)
_UNSPACED_WRAP = regex.compile(rf"\n(?<={_UNSPACED}\n)(?={_UNSPACED})")


def one_per_line(text: str, spaced: bool = False) -> str:
    """The same text, with line breaks between sentences and nowhere else. In `spaced` text no two lines run on."""
    text = "\n".join(map(str.strip, text.split("\n"))).rstrip("\n")  # each blank line there would search all the rest
    if not (spaced or text.isascii()):
        text = _UNSPACED_WRAP.sub("", text)
    ends = [match.end() for match in _END.finditer(text)]
    sentences = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return "\n".join(sentence.replace("\n", " ") for sentence in sentences)


def last_sentence_end(text: str) -> int:
    """Where the last whole sentence ends, or 0. The first few characters may be the end of a word, and never count."""
    text = text.rstrip()  # no sentence follows white space at the end, and each line of it would search all the rest
    for start in (max(len(text) - 4096, 16), 16):
        if ends := [match.end() for match in _END.finditer(text, start)]:
            return ends[-1]
    return 0
