"""The commands of a shell script, with its variables put in as far as the text alone settles them.

Nothing is run. A word that only a run could settle carries the mark UNKNOWN, and one that rests on a
default, as in `${TP:-8}`, the mark DEFAULTED.
"""

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any, NamedTuple

from explorer.errors import InputError
from explorer.importing.arithmetic import value_of
from explorer.importing.shell_words import closing, statements

UNKNOWN, DEFAULTED = "\ue000", "\ue001"
_LONGEST_VALUE = 200_000

_ASSIGNMENT = re.compile(r"(?s)([A-Za-z_]\w*)(\+?)=(.*)")
_DECLARING = {"export", "local", "declare", "readonly", "typeset", "-a", "-r", "-x", "-i"}
_FILLER = {"then", "do", "{", "}"}
_BRACKETS = {"[", "]", "[[", "]]"}
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq, "==": operator.eq, "!=": operator.ne, "-eq": operator.eq, "-ne": operator.ne,
    "-gt": operator.gt, "-ge": operator.ge, "-lt": operator.lt, "-le": operator.le,
}  # fmt: skip


class Command(NamedTuple):
    line: int
    words: list[str]
    document: str


@dataclass
class _Block:
    """An `if`, a `case`, a loop or a function. None is what cannot be told."""

    holds: bool | None  # the present branch
    taken: bool | None = False  # an earlier one
    subject: str | None = None  # of a `case`
    awaits_pattern: bool = False
    is_function: bool = False
    doubt: str = ""  # DEFAULTED, if a default chose the branch

    def branch(self, holds: bool | None) -> None:
        self.taken = self.taken or self.holds or (None if None in (self.taken, self.holds) else False)
        self.holds = False if self.taken or holds is False else None if self.taken is None else holds


def unmarked(text: str) -> str:
    return text.replace(UNKNOWN, "").replace(DEFAULTED, "")


def _marked(text: str, mark: str) -> str:
    return " ".join(word + mark for word in text.split()) if mark else text


def slurm_variables(text: str) -> dict[str, str]:
    """Those that a script's #SBATCH lines settle."""
    lines = " ".join(re.findall(r"(?m)^#SBATCH[ \t]+([^#\n]*)", text)) + " "
    patterns = {
        "SLURM_NNODES SLURM_JOB_NUM_NODES": r"(?:--nodes[= ]|(?<![\w-])-N) *(\d+)\s",
        "SLURM_GPUS_PER_NODE SLURM_GPUS_ON_NODE": r"(?:--gpus-per-node[= ]|--gres[= ]gpu:)(?:\w+:)?(\d+)\s",
        "SLURM_NTASKS_PER_NODE": r"--ntasks-per-node[= ](\d+)\s",
        "SLURM_NTASKS": r"(?:--ntasks[= ]|(?<![\w-])-n) *(\d+)\s",
    }
    found = {names: re.search(pattern, lines) for names, pattern in patterns.items()}
    return {name: match[1] for names, match in found.items() if match for name in names.split()}


class _Script:
    def __init__(self, text: str) -> None:
        self.variables = slurm_variables(text)
        self.blocks: list[_Block] = []

    def expand(self, text: str, *, quoted: bool = False) -> str:
        parts, at = [], 0
        while at < len(text):
            letter, stop = text[at], at + 1
            if letter == "\\":
                letter, stop = text[at + 1 : at + 2], at + 2
            elif letter == "`" or (letter in "'\"" and not quoted):
                stop = closing(text, at)
                inner = text[at + 1 : stop - 1]
                letter = (
                    UNKNOWN if letter == "`" else inner if letter == "'" else self.expand(inner, quoted=True)
                )
            elif letter == "$" and text[at + 1 : at + 2] in ("(", "{"):
                stop = closing(text, at + 1)
                read = self._braced if text[at + 1] == "{" else self._bracketed
                letter = read(text[at + 2 : stop - 1])
            elif name := re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!])").match(text, at):
                letter, stop = self._braced(name[1]), name.end()
            parts.append(letter)
            at = stop
        if sum(map(len, parts)) > _LONGEST_VALUE:
            raise InputError(f"a variable grows to more than {_LONGEST_VALUE:,} characters")
        return "".join(parts)

    def _braced(self, inner: str) -> str:
        if inner in ("@", "*"):  # further arguments are the caller's, and no part of the script
            return ""
        parts = re.fullmatch(r"(?s)(\w+)(?:\[[@*]\])?(?::?([-=?])(.*))?", inner)
        if not parts:
            return UNKNOWN
        name, sign, default = parts.groups()
        if self.variables.get(name) or sign not in ("-", "="):
            return self.variables.get(name, UNKNOWN)
        value = _marked(self.expand(default), DEFAULTED)
        if sign == "=":
            self.variables[name] = value
        return value

    def _bracketed(self, inner: str) -> str:
        if flags := re.fullmatch(r"\[[^]]*\] *(?:&&|\|\|) *echo (--[\w =-]+)", inner):  # these, or none
            return _marked(flags[1], UNKNOWN)
        if not (inner.startswith("(") or inner.startswith("expr ")):
            return UNKNOWN
        sum_ = self.expand(inner.removeprefix("expr "))
        sum_ = re.sub(r"[A-Za-z_]\w*", lambda name: self.variables.get(name[0], UNKNOWN), sum_)
        value = value_of(sum_.replace(DEFAULTED, ""))
        return f"{value}{DEFAULTED * (DEFAULTED in sum_)}" if isinstance(value, int) else UNKNOWN

    def test(self, words: list[str]) -> bool | None:
        """A condition of tests in brackets, joined by && or by ||."""
        signs = {"&&", "||"} & set(words)
        if words[:1] not in (["["], ["[["]) or len(signs) > 1:
            return None
        parts = (list(part) for is_sign, part in groupby(words, signs.__contains__) if not is_sign)
        found = [self._compare([word for word in part if word not in _BRACKETS]) for part in parts]
        settling = "||" in signs
        return settling if settling in found else None if None in found else not settling

    def _compare(self, words: list[str]) -> bool | None:
        values = [self.expand(word).replace(DEFAULTED, "") for word in words]
        if UNKNOWN in "".join(values):
            return None
        if len(values) == 2 and values[0] in ("-z", "-n"):
            return bool(values[1]) == (values[0] == "-n")
        if len(values) != 3 or values[1] not in _TESTS or "*" in values[2]:
            return None
        left, sign, right = values
        if not sign.startswith("-"):
            return _TESTS[sign](left, right)
        return (
            _TESTS[sign](int(left), int(right))
            if re.fullmatch(r"\d{1,18} \d{1,18}", f"{left} {right}")
            else None
        )

    def steer(self, words: list[str]) -> list[str]:
        """Follow the words that open, turn or close a block, and return the rest."""
        while words:
            first, block = words[0], self.blocks[-1] if self.blocks else _Block(True)
            if first in ("fi", "done", "esac") or (first == "}" and block.is_function):
                self.blocks[-1:], words = [], []
            elif block.awaits_pattern:
                self._pattern(block, first)
                words = words[1:]
            elif first in ("if", "elif"):
                if first == "if":
                    self.blocks.append(block := _Block(False))
                block.branch(self.test(words[1:]))
                block.doubt = block.doubt or DEFAULTED * (DEFAULTED in self.expand(" ".join(words)))
                words = []
            elif first == "case" and len(words) > 2:
                subject = self.expand(words[1])
                doubt = DEFAULTED * (DEFAULTED in subject)
                self.blocks.append(_Block(False, subject=subject, awaits_pattern=True, doubt=doubt))
                words = words[3:]
            elif first in ("for", "while", "until"):
                self.variables |= dict.fromkeys(words[1:2] if first == "for" else (), UNKNOWN)
                self.blocks.append(_Block(True if first == "for" else None))
                words = []
            elif first == "function" or re.match(r"[\w-]+ ?\(\)", " ".join(words[:2])):
                self.blocks.append(_Block(None, is_function=True))  # which may never be called
                words = words[words.index("{") + 1 :] if "{" in words else []
            elif first == "else":
                block.branch(True)
                words = words[1:]
            elif first in _FILLER:
                words = words[1:]
            else:
                break
        return words

    def _pattern(self, block: _Block, word: str) -> None:
        """One of a branch's patterns. All but the last lack the bracket."""
        subject = block.subject or ""
        holds = None if UNKNOWN in subject else fnmatchcase(unmarked(subject), self.expand(word.strip("()")))
        if block.holds is False:
            block.branch(holds)
        block.awaits_pattern = not word.endswith(")")

    def assign(self, word: str, mark: str) -> None:
        name, plus, written = _ASSIGNMENT.findall(word)[0]
        if written.startswith("("):
            items = (self.expand(item) for one in statements(written[1:-1]) for item in one.words)
            value = " " + " ".join(items)
        else:
            value = self.expand(written)
        old = self.variables.get(name, "")
        value = old + value if plus else value
        if mark and old and value.startswith(old) and value[len(old) :][:1] in ("", " ", "\n"):
            value = f"{old} {_marked(value[len(old) :], mark)}".strip()  # only the added flags are in doubt
        elif mark:
            value = _marked(f"{old} {value}" if mark == UNKNOWN else value, mark) or mark * (mark == UNKNOWN)
        self.variables[name] = value.strip() if written.startswith("(") else value


def commands(text: str) -> Iterator[Command]:
    """Quotes do not hold words together here, as launchers are often handed a whole command in a string."""
    script = _Script(text)
    guard: bool | None = True
    for line, written, end, document in statements(text):
        words = script.steer(written)
        states = [guard, *(block.holds for block in script.blocks)]
        # What follows `[ ... ] &&` is a branch too.
        holds = script.test(words) if words else None
        is_test = end in ("&&", "||") and words[:1] in (["["], ["[["], ["test"])
        guard = (holds if holds is None else holds == (end == "&&")) if is_test else True
        if False not in states:
            mark = UNKNOWN if None in states else max((block.doubt for block in script.blocks), default="")
            while words and (words[0] in _DECLARING or _ASSIGNMENT.fullmatch(words[0])):
                if words[0] not in _DECLARING:
                    script.assign(words[0], mark)
                words = words[1:]
            if words and words[0] not in ("echo", "printf"):
                expanded = " ".join(map(script.expand, words)).replace("\\\n", " ").split()
                yield Command(line, expanded, script.expand(document, quoted=True))
        if end == ";;" and script.blocks:
            script.blocks[-1].branch(False)
            script.blocks[-1].awaits_pattern = True
