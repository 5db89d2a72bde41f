"""Editing YAML that a person wrote.

Only the text of what changes is replaced. A round trip through a YAML library would keep the comments too, but it
would realign and rewrap the other lines, and the diff would no longer show what happened.
"""

import json
import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import yaml
from omegaconf import OmegaConf

from widedeep.support.errors import InputError

_LINE_WIDTH = 120
_PLAIN_TEXT = re.compile(r"[A-Za-z_/][\w./-]*( [\w./-]+)*")
_RESERVED_WORDS = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")


def load(text: str) -> dict[str, Any]:
    """A document's content as Hydra reads it, with interpolations left as they are and every key as text."""
    return _with_text_keys(OmegaConf.to_container(OmegaConf.create(text), resolve=False))


def rewrite(text: str, content: dict[str, Any]) -> str:
    """`text`, changed as little as possible so that it holds `content`. New keys come after the others."""
    if "\r\n" in text:
        return rewrite(text.replace("\r\n", "\n"), content).replace("\n", "\r\n")
    content, tried = _with_text_keys(content), set()
    try:
        while not _same(found := load(text), content):
            if text in tried:
                raise InputError("a merge key (<<) is in the way. Write its values out, and try again.")
            tried.add(text)
            text = text if text.endswith("\n") or not text else text + "\n"
            root = _parse(text)
            text = _one_change(text, root, found, content) if root else text + _block_lines(content, 0)
    except yaml.YAMLError:
        raise InputError("an anchor (&NAME) is in the way. Write its values out, and try again.") from None
    return text


def escaped(value: Any) -> Any:
    """The value written so that Hydra reads its text as text, and never as an interpolation or as missing."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [escaped(item) for item in value]
    if not isinstance(value, str):
        return value
    # A bare ??? can't be escaped. The value rule trims the space again.
    return "??? " if value == "???" else re.sub(r"(\\*)\$\{", lambda match: f"{match[1] * 2}\\${{", value)


@dataclass
class _Node:
    start: int
    end: int
    kind: type | None = None  # dict or list; none for a scalar or an alias
    is_flow: bool = True
    anchor: str | None = None
    colon: int | None = None  # where the key that it belongs to ends
    entries: list["_Entry"] = field(default_factory=list)


@dataclass
class _Entry:
    key: str | None
    start: int  # of the key, the dash, or the item of a flow list
    value: _Node


def _parse(text: str) -> _Node | None:
    events: Any = yaml.parse(text, yaml.SafeLoader)

    def build(event: Any) -> _Node:
        start = event.start_mark.index
        node = _Node(start, start + len(text[start : event.end_mark.index].rstrip()))
        node.anchor = None if isinstance(event, yaml.AliasEvent) else event.anchor
        if not isinstance(event, yaml.CollectionStartEvent):
            return node
        node.kind, node.is_flow = dict if isinstance(event, yaml.MappingStartEvent) else list, bool(event.flow_style)
        while not _ends_collection(item := next(events)):
            if node.kind is dict:
                entry = _Entry(getattr(item, "value", None), item.start_mark.index, build(next(events)))
                entry.value.colon = text.find(":", item.end_mark.index) + 1
            else:
                value = build(item)
                entry = _Entry(None, value.start if node.is_flow else text.rfind("-", 0, value.start), value)
            node.entries.append(entry)
        node.end = item.end_mark.index if node.is_flow else node.entries[-1].value.end
        return node

    first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    return build(first) if isinstance(first, yaml.MappingStartEvent) else None


def _ends_collection(event: object) -> bool:
    return isinstance(event, yaml.CollectionEndEvent)


def _one_change(text: str, node: _Node, old: Any, new: Any) -> str:
    """Mend the first difference. Additions come before removals, so that no collection is empty on the way."""
    if not node.kind or not isinstance(new, node.kind) or not new or not node.entries:
        return _replace(text, node, new)
    if node.kind is list:
        return _one_list_change(text, node, old, new)  # type: ignore[arg-type]
    assert isinstance(new, dict)
    entries = {entry.key: entry for entry in node.entries if entry.key != "<<"}
    for key, value in new.items():
        if key in old and _same(old[key], value):
            continue
        if key in entries:
            return _one_change(text, entries[key].value, old[key], value)
        item = f"{one_line(key)}: {one_line(value)}" if node.is_flow else _block_lines({key: value}, 0)
        return _insert(text, node, len(node.entries), item)
    surplus = next((entry for key, entry in entries.items() if key not in new), None)
    return _remove(text, node, surplus, new) if surplus else text


def _one_list_change(text: str, node: _Node, old: list[Any], new: list[Any]) -> str:
    steps = SequenceMatcher(None, [_canonical(v) for v in old], [_canonical(v) for v in new], autojunk=False)
    changes = [step for step in steps.get_opcodes() if step[0] != "equal"]
    action, at, _, source, _ = min(changes, key=lambda step: step[0] == "delete")
    if action == "replace":
        return _one_change(text, node.entries[at].value, old[at], new[source])
    if action == "insert":
        return _insert(text, node, at, one_line(new[source]) if node.is_flow else f"- {one_line(new[source])}\n")
    return _remove(text, node, node.entries[at], new)


def _replace(text: str, node: _Node, value: Any) -> str:
    written = (f"&{node.anchor} " if node.anchor else "") + one_line(value)
    if not node.is_flow and node.colon:
        comment = re.match(r"[^\n#]*?( +#.*)", text[node.colon :])
        return f"{text[: node.colon]} {written}{comment[1] if comment else ''}{text[_line_end(text, node.end) :]}"
    written, rest = written if node.end > node.start else f" {written}", text[node.end :]
    if gap := re.match(r" {3,}(?=#)", rest):  # a comment in a column stays in it
        rest = " " * max(2, len(gap[0]) + node.end - node.start - len(written)) + rest[gap.end() :]
    return text[: node.start] + written + rest


def _insert(text: str, node: _Node, index: int, item: str) -> str:
    indent = " " * (node.entries[0].start - _line_start(text, node.entries[0].start))
    if node.is_flow and index == 0:
        return f"{text[: node.entries[0].start]}{item}, {text[node.entries[0].start :]}"
    if node.is_flow:
        at = node.entries[index - 1].value.end
        fits = _line_end(text, at) - _line_start(text, at) + len(item) + 2 <= _LINE_WIDTH
        return text[:at] + (", " if fits else f",\n{indent}") + item + text[at:]
    if index == 0:
        return text[: node.entries[0].start] + item + indent + text[node.entries[0].start :]
    at = _line_end(text, node.entries[index - 1].value.end) + 1
    return text[:at] + "".join(f"{indent}{line}\n" for line in item.rstrip("\n").split("\n")) + text[at:]


def _remove(text: str, node: _Node, entry: _Entry, whole: Any) -> str:
    start, end = entry.start, entry.value.end
    opens_its_line = not text[_line_start(text, start) : start].strip()
    if node.is_flow:
        if comma := re.match(r"\s*, *", text[end:]):
            end += comma.end()
        elif text[:start].rstrip(" ").endswith(","):
            start = text.rindex(",", 0, start)
        if not (opens_its_line and re.fullmatch(r" *(#.*)?", text[end : _line_end(text, end)])):
            return text[:start] + (" " if text[end] == "#" else "") + text[end:]
    elif not opens_its_line:  # it shares the line with a list's dash
        return _replace(text, node, whole)
    return text[: _line_start(text, start)] + text[_line_end(text, end) + 1 :]


def _block_lines(content: dict[str, Any], depth: int) -> str:
    lines = ""
    for key, value in content.items():
        head = f"{'  ' * depth}{one_line(key)}:"
        is_mapping = isinstance(value, dict) and bool(value)
        if is_mapping and (
            any(isinstance(v, dict) for v in value.values()) or len(head + one_line(value)) >= _LINE_WIDTH
        ):
            lines += f"{head}\n{_block_lines(value, depth + 1)}"
        elif isinstance(value, list) and value and all(isinstance(v, dict) and len(v) == 1 for v in value):
            lines += head + "\n" + "".join(f"{'  ' * depth}  - {one_line(item)[1:-1]}\n" for item in value)
        else:
            lines += f"{head} {one_line(value)}\n"
    return lines


def one_line(value: Any) -> str:
    """One line that YAML 1.1 and 1.2 read alike."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{one_line(key)}: {one_line(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(one_line(item) for item in value) + "]"
    if isinstance(value, str):
        if _PLAIN_TEXT.fullmatch(value) and value.lower() not in _RESERVED_WORDS:
            return value
        return yaml.dump(value, default_style='"', allow_unicode=True, width=2**30).strip()
    if isinstance(value, float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))
    return json.dumps(value)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {k if isinstance(k, str) else json.dumps(k): _with_text_keys(item) for k, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _same(one: Any, other: Any) -> bool:
    return _canonical(one) == _canonical(other)  # unlike ==, this tells 1 from true


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def _line_end(text: str, index: int) -> int:
    return text.index("\n", index)
