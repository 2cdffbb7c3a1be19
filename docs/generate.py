"""Writes the parts of the docs that come from the code: the commands' help and the JSON Schema.

Run it with `make docs`.
"""

import ast
import dataclasses
import inspect
import itertools
import json
import re
import types
import typing
from pathlib import Path

import click

from unleak._cli import main
from unleak._present.json import LEFT_OUT
from unleak._report import model

DOCS = Path(__file__).parent
HELP_BLOCK = re.compile(r"^```text\n\$ unleak (?:(\w+) )?--help\n(?s:.*?)^```$", re.MULTILINE)
SCALARS = {int: "integer", float: "number", str: "string", bool: "boolean", type(None): "null"}


def with_current_help(page):
    """`page`, with each block that starts `$ unleak COMMAND --help` filled in."""

    def block(match):
        context = click.Context(
            main, info_name="unleak", terminal_width=88, **main.context_settings
        )
        if name := match[1]:
            context = click.Context(main.get_command(context, name), context, name)
        return f"```text\n$ {context.command_path} --help\n{context.get_help()}\n```"

    return HELP_BLOCK.sub(block, page)


def report_schema():
    definitions = {}
    _schema(model.Report, definitions)
    report = definitions.pop("Report")
    report["properties"]["format"]["const"] = model.FORMAT
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "unleak report",
        "description": "What --json writes. Later releases may add keys, and keep these.",
        **report,
        "$defs": dict(sorted(definitions.items())),
    }


def _schema(hint, definitions):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [_schema(option, definitions) for option in arguments]}
    if origin is typing.Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": _schema(arguments[0], definitions)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(arguments[1], definitions)}
    if dataclasses.is_dataclass(hint):
        if hint.__name__ not in definitions:
            definitions[hint.__name__] = _object_schema(hint, definitions)
        return {"$ref": f"#/$defs/{hint.__name__}"}
    return {"type": SCALARS[hint]}


def _object_schema(kind, definitions):
    (tree,) = ast.parse(inspect.getsource(kind)).body
    notes = {
        field.target.id: note.value.value
        for field, note in itertools.pairwise(tree.body)
        if isinstance(field, ast.AnnAssign) and isinstance(note, ast.Expr)
    }
    properties = {
        name: {**_description(notes.get(name)), **_schema(hint, definitions)}
        for name, hint in typing.get_type_hints(kind).items()
        if kind is not model.Report or name not in LEFT_OUT
    }
    return {
        **_description(ast.get_docstring(tree)),
        "type": "object",
        "required": list(properties),
        "properties": properties,
    }


def _description(text):
    return {"description": " ".join(text.split())} if text else {}


def current_files():
    commands = DOCS / "commands.md"
    return {
        commands: with_current_help(commands.read_text(encoding="utf-8")),
        DOCS / "report.schema.json": json.dumps(report_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for path, text in current_files().items():
        path.write_text(text, encoding="utf-8")
