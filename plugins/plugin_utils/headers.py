"""The values of `--header`, in each form in which users write it and programs print it. Any of them may be a secret."""

import re
from dataclasses import dataclass, field
from typing import Any

MASK = "***"
SCHEME = r"bearer|basic|token|api-?key|key"  # of an Authorization header. It is no secret, and stays.

_FLAG = r"--head(?:ers?|e)?(?![\w-])"  # the Python client takes abbreviations
_KEY = re.compile(rf"{_FLAG}|headers?")
_NAME = r"\w[\w!#$%&*+.^|~-]*[=:]"
_HEADER = re.compile(rf"({_NAME} *(?:(?:{SCHEME})(?: +|$))?)(.*)", re.IGNORECASE | re.DOTALL)
# A record's settings join the headers with spaces. A cookie or the padding of base64 begins no new one.
_BETWEEN_JOINED = re.compile(r"(?<![;,]) (?=[\w-]+=[^=\s])")
_QUOTED = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_WORD = rf"""(?:{_QUOTED}|\\.|[^\s"'\\])+"""
_ITEM = rf"""{_QUOTED}|[^\s"',\[\]{{}}][^,\]}}\n]*"""
_STARTS = rf"""(?=\\?["']?{_NAME})"""
_NO_FLAG = r"""(?!["']?--?[A-Za-z])"""
_SPACE = r"(?:\s|\\\n|#.*\n)+"
# Each form of text: a pattern whose group is the headers, and the pattern of one of them.
_FORMS = (
    (rf"{_FLAG}(?:=|{_SPACE})({_STARTS}{_WORD}(?:(?:{_SPACE}{_STARTS}| +{_NO_FLAG}){_WORD})*)", _WORD),
    (rf"""(?:{_FLAG}|\bheaders?)["']?\s*[:=]\s*\[\s*((?:{_ITEM})(?:\s*,\s*(?:{_ITEM}))*)""", _ITEM),
    (rf"""(?:{_FLAG}|[{{,]\s*["']?headers?)["']?:\s*({_STARTS}(?:{_ITEM}))""", _ITEM),
    (rf"""{_FLAG}["']?,\s*({_STARTS}(?:{_ITEM})(?:\s*,\s*{_NO_FLAG}(?:{_ITEM}))*)""", _ITEM),
    (rf"(?<=client_args\.)headers?=({_STARTS}.*)", r".+"),
)


@dataclass
class Masking:
    """Masks headers by their place, and collects the values that it has masked."""

    values: set[str] = field(default_factory=set)

    def in_data(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {name: self._under(str(name), value) for name, value in data.items()}
        if isinstance(data, list | tuple):
            return self._in_words(list(data))
        return self.in_text(data) if isinstance(data, str) else data

    def in_text(self, text: str) -> str:
        for form, one in _FORMS if "head" in text else ():
            for match in reversed(list(re.finditer(form, text))):
                masked = re.sub(one, lambda found: self._quoted(found[0]), match[1])
                text = text[: match.start(1)] + masked + text[match.end(1) :]
        return text

    def _under(self, name: str, value: Any) -> Any:
        if _KEY.fullmatch(name):
            return self._all(value)
        if isinstance(value, str) and _KEY.fullmatch(name.partition("client ")[2]) and value != "removed":
            return " ".join(map(self._one, _BETWEEN_JOINED.split(value)))
        return self.in_data(value)

    def _all(self, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: self._value(str(value)) for name, value in given.items()}
        if isinstance(given, list | tuple):
            return list(map(self._all, given))
        return self._one(given) if isinstance(given, str) else given

    def _in_words(self, words: list[Any]) -> list[Any]:
        masked, follows = [], False
        for word in words:
            if not isinstance(word, str):
                masked.append(self.in_data(word))
            elif joined := re.fullmatch(rf"({_FLAG}=)(.*)", word, re.DOTALL):
                masked.append(joined[1] + self._one(joined[2]))
                follows = True
            elif re.match(r"--?[A-Za-z]", word):
                masked.append(self.in_text(word))
                follows = bool(re.match(_FLAG, word))
            else:
                masked.append(self._one(word) if follows else self.in_text(word))
        return masked

    def _quoted(self, word: str) -> str:
        """Mask a header as a shell or YAML has it, and keep the quotes around it."""
        quote = word[0] if word[0] in "\"'" and word.endswith(word[0]) else ""
        return quote + self._one(word[1:-1] if quote else re.sub(r"""\\?["']""", "", word)) + quote

    def _one(self, header: str) -> str:
        match = _HEADER.fullmatch(header)
        return match[1] + self._value(match[2]) if match else self._value(header)

    def _value(self, value: str) -> str:
        self.values.add(value)
        return value and MASK
