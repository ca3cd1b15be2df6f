"""Read YAML that a user wrote, in bounded time and memory.

Each error starts with its line number. The caller puts the name of the file or flag before it.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import yaml

from ..errors import InputError
from ..files import MIB

# Both limits count an alias as the whole value that it stands for.
MAX_NODES = 100_000
MAX_CHARACTERS = 2 * MIB
MAX_DIGITS = 1000

# For rentbench's own files, which need none of these limits. PyYAML has the loader in C only if it found libyaml.
if TYPE_CHECKING:
    QuickLoader = yaml.SafeLoader
else:
    QuickLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(yaml.SafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ArithmeticError, LookupError, ValueError, yaml.constructor.ConstructorError):
            shown = repr(node.value) if isinstance(node, yaml.ScalarNode) else "this"
            raise InputError(
                f"{line(node)}: YAML cannot read {shown:.60} as the type {node.tag.rpartition(':')[2]}."
                " Fix the value, or put it in quotes with no tag before it."
            ) from None


# No setting is a date, so a revision such as 2026-01-15 stays text. So does a single `=`.
for _name in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_name}", lambda _, node: node.value)


def line(node: yaml.Node) -> str:
    return f"line {node.start_mark.line + 1}"


def compose(text: str) -> yaml.Node | None:
    """Parse a document into nodes, which keep their positions and their text as written. An empty one gives None."""
    loader = None
    try:
        loader = _Loader(text)
        root: yaml.Node | None = loader.get_single_node()
    except yaml.reader.ReaderError as error:
        number = text.count("\n", 0, error.position) + 1
        raise InputError(f"line {number}: not valid YAML (it has a control character). Remove it.") from None
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = _hint(str(error.problem), "".join(text.splitlines()[number - 1 : number]))
        raise InputError(f"line {number}: not valid YAML ({error.problem}). {hint}") from None
    except RecursionError:
        raise InputError("line 1: the values are nested too deeply. Check that it is the right file.") from None
    except (ValueError, OverflowError):
        number = loader.line + 1 if loader else 1
        raise InputError(f"line {number}: not valid YAML. Check the text in double quotes there.") from None
    if root:
        _check_size(root)
    return root


def construct(root: yaml.Node | None, *, strict: bool = True) -> Any:
    """Turn nodes from `compose` into data. If `strict`, what YAML would silently misread is refused."""
    if root is None:
        return None
    if strict:
        for node in _walk(root):
            _refuse_misreading(node)
    try:
        return _Loader("").construct_document(root)
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{line(root)}: not valid YAML. Check its tags and what each `<<` merges.") from None


def _hint(problem: str, text: str) -> str:
    if "\\t" in problem:
        return "Indent with spaces, not tabs."
    if text.startswith("```"):
        return "Remove the lines of backticks, which are Markdown."
    if re.search(r"(^|\s)--\w[\w.-]*[ =]", text):
        return "To paste flags as they are, write `server_args: |` and indent them below it."
    return "Check the indentation, brackets and quotes there."


def _walk(root: yaml.Node) -> Iterator[yaml.Node]:
    """Yield every key and value, once for each time that it is used."""
    nodes = [root]
    for node in nodes:
        yield node
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            nodes += [part for pair in node.value for part in pair]
        if len(nodes) > MAX_NODES:
            raise InputError(
                f"{line(node)}: with its aliases written out, the file has more than {MAX_NODES:,} values."
                " Use fewer aliases, or split the file."
            )


def _check_size(root: yaml.Node) -> None:
    characters = 0
    for node in _walk(root):
        if isinstance(node, yaml.MappingNode):
            for key, _ in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise InputError(
                        f"{line(key)}: a key must be a name, not a list or a mapping."
                        " Write `name: value`, and put text that starts with a bracket in quotes."
                    )
        elif isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        if characters > MAX_CHARACTERS:
            raise InputError(
                f"{line(node)}: with the aliases of this value written out, the file is larger than"
                f" {MAX_CHARACTERS // MIB} MiB. Shorten the value, or use it fewer times."
            )


def _refuse_misreading(node: yaml.Node) -> None:
    """Refuse what YAML would silently misread. It keeps only the last of two equal keys, and reads 0100 as 64."""
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise InputError(f"{line(key)}: {key.value:.60} is given twice. Keep one.")
            seen.add(key.value)
    elif isinstance(node, yaml.ScalarNode):
        if node.tag.endswith(":int") and (len(node.value) > MAX_DIGITS or re.fullmatch(r"0\d+|[\d:]+:\d+", node.value)):
            raise InputError(
                f"{line(node)}: YAML would misread {node.value:.60}."
                " Write a number without leading zeros or separators, or put text in quotes."
            )
        if re.search(r"[\ud800-\udfff]", node.value):
            raise InputError(
                f"{line(node)}: a \\u escape is half of a character. Type the character inside the quotes."
            )
