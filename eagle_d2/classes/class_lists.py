"""Reading a list of classes as people type and save it: plain, as a table, or as JSON or YAML."""

import csv
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from eagle_d2.errors import InputError

from .names import name_key

SYNTAX = "Separate classes by commas or put one on each line, and join synonyms with |."

Entries = Sequence[str | Sequence[str]]  # each class is a text, or a sequence of synonyms
# A list as text, a file, or the classes themselves.
ClassList = str | os.PathLike[str] | Entries

_STRUCTURED = (".json", ".yaml", ".yml")
_NAME_HEADING = re.compile(
    r"((class|label|category)[ _-]?)?names?|class(es)?|labels?|categor(y|ies)|id2label|label2id"
)
_ID_HEADING = re.compile(r"((class|label|category|pixel)[ _-]?)?(id|index|value)")
# A comment but not a row that starts with a colour, Markdown's fence, Excel's hint, an empty row.
_NO_CLASS = re.compile(r"#(?![0-9a-fA-F]{6}[,;\t])|```|sep=|[,;\t]*$")
_NUMBERED = re.compile(r"(\d+)(?:[.:)]?\s+|\s*[:,;=]\s*)(\D.*)")


def read_entries(classes: ClassList, source: str) -> tuple[Entries, str]:
    """The classes in index order, and what to call their list in messages."""
    suffix = ""
    if isinstance(classes, os.PathLike) or (isinstance(classes, str) and _is_file(classes)):
        source, suffix, classes = str(classes), Path(classes).suffix, _read(Path(classes))
    if not isinstance(classes, str):
        return classes, source
    lines = {
        number: line
        for number, line in enumerate(classes.splitlines(), 1)
        if not _NO_CLASS.match(line.strip())
    }
    text = "\n".join(lines.values())
    if suffix.lower() in _STRUCTURED or text.lstrip().startswith(("[", "{")):
        return _from_structure(_parse_structure(text, source), source), source
    table = _from_table(lines, source)
    return _from_lines(lines, source) if table is None else table, source


def _is_file(text: str) -> bool:
    endings = (".txt", ".csv", ".tsv", *_STRUCTURED)
    return os.path.isfile(text) or ("," not in text and text.lower().endswith(endings))


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error


def _parse_structure(text: str, source: str) -> Any:
    """Numbers stay text, and so does YAML's `no`. YAML covers Python's lists too."""
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=str, parse_float=str)
    try:
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{source}: is not valid JSON or YAML. {error}") from error


def _from_structure(content: Any, source: str) -> Entries:
    if isinstance(content, dict) and (key := _name_column(content)):
        content = content if isinstance(content[key], str) else content[key]
    if isinstance(content, dict) and _are_texts(content.values()):
        by_id = all(key.isdecimal() for key in content)
        ids, names = (content, content.values()) if by_id else (content.values(), content)
        return _by_id(list(ids), list(names), source)
    if isinstance(content, list):
        if all(isinstance(entry, dict) for entry in content):
            return _from_records(content, source)
        if all(isinstance(entry, str | list) and _are_texts(entry) for entry in content):
            return content
    raise InputError(f"{source}: must hold a list of names, or a mapping of names and ids.")


def _are_texts(values: Any) -> bool:
    return all(isinstance(value, str) for value in values)


def _from_table(lines: dict[int, str], source: str) -> Entries | None:
    """None unless a row names the columns. What stands above that row is a title."""
    numbers = list(lines)
    for at, number in enumerate(numbers):
        delimiter = max(",;\t", key=lines[number].count)
        headings = _cells(lines[number], delimiter, f"{source}, line {number}")
        is_list = len(lines) == 1 < len(headings) and _id_column(headings) is None
        if is_list or _name_column(headings) is None:
            continue
        if at and len(headings) == 1 and number - 1 in lines:
            raise InputError(
                f"{source}, line {number}: {headings[0]!r} could be a class or a heading. "
                "Remove it, or the lines above it."
            )
        rows = {number: lines[number] for number in numbers[at + 1 :]}
        if len(headings) == 1:
            return _from_lines(rows, source)
        cells = (_cells(row, delimiter, f"{source}, line {n}") for n, row in rows.items())
        return _from_records([dict(zip(headings, row, strict=False)) for row in cells], source)
    return None


def _name_column(headings: Any) -> str | None:
    """Beside a `name`, a column called `class` or `label` holds something else."""
    found = [text for text in headings if _NAME_HEADING.fullmatch(name_key(text).rstrip(":"))]
    return max(found, key=lambda text: "name" in name_key(text), default=None)


def _id_column(headings: Any) -> str | None:
    return next((text for text in headings if _ID_HEADING.fullmatch(name_key(text))), None)


def _from_records(records: list[dict[str, Any]], source: str) -> Entries:
    columns = dict.fromkeys(column for record in records for column in record)
    named = _name_column(columns) or "name"
    names = [record.get(named, "") for record in records]
    if not _are_texts(names):
        raise InputError(f"{source}: each class needs a {named!r} that is text.")
    if column := _id_column(columns):
        return _by_id([str(record.get(column, "")) for record in records], names, source)
    return names


def _by_id(ids: list[str], names: list[str], source: str) -> Entries:
    by_id = dict(zip((text.strip().removesuffix(".0") for text in ids), names, strict=True))
    wanted = [str(index) for index in range(len(names))]
    if by_id.keys() != set(wanted):
        raise InputError(
            f"{source}: its ids are {', '.join(ids[:8])}, but a mask's ids count from 0 without "
            "a gap. Number the classes so, or list the names alone."
        )
    return [by_id[index] for index in wanted]


def _from_lines(lines: dict[int, str], source: str) -> Entries:
    plain = {number: re.sub(r"^[-*•]\s+", "", line.strip()) for number, line in lines.items()}
    numbered = [found for line in plain.values() if (found := _NUMBERED.fullmatch(line))]
    if len(numbered) == len(plain) > 1:
        names = dict(zip(plain, (found[2] for found in numbered), strict=True))
        return _by_id([found[1] for found in numbered], _split(names, source), source)
    return _split(plain, source)


def _split(lines: dict[int, str], source: str) -> list[str]:
    classes = []
    for number, line in lines.items():
        place = f"{source}, line {number}"
        if ";" in line or "\t" in line:
            raise InputError(f"{place}: holds a semicolon or a tab. {SYNTAX}")
        cells = [cell for cell in _cells(line, ",", place) if cell.strip()] or [""]
        if len(lines) > 1 and len(cells) > 1:
            raise InputError(f"{place}: {', '.join(cells)} could be classes or synonyms. {SYNTAX}")
        classes += cells
    return classes


def _cells(line: str, delimiter: str, place: str) -> list[str]:
    try:
        rows = csv.reader([line.rstrip()], delimiter=delimiter, skipinitialspace=True, strict=True)
        return next(rows)
    except csv.Error as error:
        raise InputError(f"{place}: {error}.") from error
