"""A shell script cut into statements and words, with nothing yet put in for its variables."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_PAIRS = {"(": ")", "{": "}"}
_HEREDOC = re.compile(r"<<-?[ \t]*['\"]?([A-Za-z_]\w*)['\"]?")
_BREAK = re.compile(r";;|&&|\|\||[;\n]|\|&?|(?<![<>])&(?!>)")


class Statement(NamedTuple):
    line: int
    words: list[str]  # as written, with their quotes
    end: str  # what follows it, such as ";;" or "&&"
    document: str = ""  # its here-document


def closing(text: str, at: int) -> int:
    """Just past what the quote or bracket at this place opens; the end of the text if it is not closed."""
    awaited = [_PAIRS.get(text[at], text[at])]
    at += 1
    while at < len(text) and awaited:
        letter, inside = text[at], awaited[-1]
        if letter == inside:
            awaited.pop()
        elif inside == "'":
            pass
        elif letter == "\\":
            at += 1
        elif letter in _PAIRS and (text[at - 1] == "$" or _PAIRS[letter] == inside):
            awaited.append(_PAIRS[letter])
        elif inside in ")}" and letter in "'\"`":
            awaited.append(letter)
        elif inside == ")" and letter == "#" and text[at - 1].isspace():
            at = (text + "\n").index("\n", at)
        at += 1
    return min(at, len(text))


def _word_end(text: str, at: int) -> int:
    start = at
    while at < len(text) and not text[at].isspace() and not _BREAK.match(text, at):
        opens = text[at] in _PAIRS and at > start and text[at - 1] in ("$=" if text[at] == "(" else "$")
        at = closing(text, at) if opens or text[at] in "'\"`" else at + 1 + (text[at] == "\\")
    return at


def statements(text: str) -> Iterator[Statement]:
    # Editors and web pages leave blanks behind the backslash that continues a line.
    text = re.sub(r"\\[ \t]+\n", "\\\\\n", text) + "\n"
    at, start, words, marker = 0, 0, list[str](), None
    while at < len(text):
        if text.startswith("\\\n", at):
            at += 2
        elif end := _BREAK.match(text, at):
            at, document = end.end(), ""
            if end[0] in ("&&", "||") and words[:1] in (["if"], ["elif"]):  # the condition goes on
                words.append(end[0])
                continue
            if marker and (body := re.compile(rf"(?ms)(.*?)^\s*{marker}\s*$").match(text, at)):
                at, document = body.end(), body[1]
            if words or end[0] == ";;":
                yield Statement(text.count("\n", 0, start) + 1, words, end[0], document)
            words, marker = [], None
        elif text[at].isspace():
            at += 1
        elif text[at] == "#":
            at = text.index("\n", at)
        elif opened := _HEREDOC.match(text, at):
            at, marker = opened.end(), opened[1]
        else:
            start, stop = start if words else at, _word_end(text, at)
            words.append(text[at:stop].replace("\\\n", ""))
            at = stop
    if words:  # a quote was left open, so the script is cut, and anything may have followed
        yield Statement(text.count("\n", 0, start) + 1, [*words, "$(cut)"], "\n")
