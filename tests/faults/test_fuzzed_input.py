"""Whatever a record, report, snapshot or source file holds, it gives every output or one line."""

import dataclasses
import json
import os
import pickle
import random
import re
import types
import typing

import pytest
from click.testing import CliRunner
from fuzzing import MOST_BYTES, capped, seeds
from snapshot_maker import MIB, keep, snapshot, train
from support import ROOT

from unleak._cli import main
from unleak._cli.outputs import FORMATS
from unleak._diagnose import diagnose
from unleak._record import reader
from unleak._report.model import Report

FIXTURE = ROOT / "tests" / "record" / "format-1"
RECORD = {path.name: path.read_bytes() for path in sorted(FIXTURE.glob("record/*"))}
TRAINER = max(RECORD, key=lambda name: len(RECORD[name]))
ESCAPES = "\x1b[2J\x1b]0;x\x07\x9b\r\u202e"
NUMBERS = [0, 0, 1, 1, 2, 3, 5, 13, 24, 999, -1, -(2**63), 2**31, 2**40, 2**64]
FLOATS = [0.0, -1.0, 5e-324, 0.5, 1e9, 1e19]
TEXTS = ["", "cpu", "cuda:0", "0", "²", "kept", "/project/train.py", "a\x00b", "\udc80", "\ud800"]
TEXTS += [
    ESCAPES,
    "frame",
    "name",
    "attribute",
    "native",
    "inside",
    "x" * 5000,
    "../" * 50,
    "{0}%s",
]
MISFITS = [None, True, "1", 1.5, [], {}, [[]], {"": None}, 10**30, float("nan"), float("inf")]


def of_type(hint, chance):
    """A value that the reader accepts for `hint`, and that the probe would hardly write."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return of_type(chance.choice(inner), chance)
    if origin is typing.Literal:
        return chance.choice(inner)
    if origin in (list, dict):
        items = [of_type(inner[-1], chance) for _ in range(chance.randrange(3))]
        return items if origin is list else {chance.choice(TEXTS): item for item in items}
    if dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return {name: of_type(each, chance) for name, each in hints.items()}
    return chance.choice(
        {int: NUMBERS, float: FLOATS, str: TEXTS, bool: [True, False]}.get(hint, [None])
    )


def replace_somewhere(value, hint, chance, make):
    """Puts `make(hint of that place)` at some depth in `value`."""
    if typing.get_origin(hint) in (types.UnionType, typing.Union):
        hint = typing.get_args(hint)[0]
    if not isinstance(value, (dict, list)) or not value or chance.random() < 0.1:
        return make(hint)
    if dataclasses.is_dataclass(hint) and isinstance(value, dict):
        key, inner = chance.choice(list(typing.get_type_hints(hint).items()))
        value[key] = replace_somewhere(value.get(key), inner, chance, make)
    elif typing.get_origin(hint) is type(value):
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = replace_somewhere(value[key], typing.get_args(hint)[-1], chance, make)
    return value


def on_events(change):
    def damage(content, chance):
        header, *events = map(json.loads, content.splitlines())
        change(events, chance)
        return "".join(f"{json.dumps(event)}\n" for event in (header, *events)).encode()

    damage.__name__ = change.__name__
    return damage


def change_values(events, chance, count, make):
    names = sorted({event["event"] for event in events})
    for _ in range(count):
        name = chance.choice(names)
        event = chance.choice([event for event in events if event["event"] == name])
        replace_somewhere(event, reader.EVENTS[name], chance, make)


@on_events
def odd_values(events, chance):
    change_values(events, chance, chance.randint(1, 30), lambda hint: of_type(hint, chance))


@on_events
def wrong_types(events, chance):
    change_values(events, chance, 1, lambda hint: chance.choice(MISFITS))


@on_events
def missing_and_repeated_events(events, chance):
    lost = chance.choice(events)["event"]
    events[:] = [each for each in events if each["event"] != lost and chance.random() < 0.9]
    events += chance.sample(events, len(events) // 10)
    if chance.random() < 0.3:
        chance.shuffle(events)


@on_events
def invented_events(events, chance):
    for name in chance.choices(sorted(reader.EVENTS), k=8):
        event = {"event": name, **of_type(reader.EVENTS[name], chance)}
        events.insert(chance.randint(0, len(events)), event)


def changed_bytes(content, chance):
    content = bytearray(content)
    digits = [match.start() for match in re.finditer(rb"\d", content)]
    for _ in range(chance.randint(1, 3)):
        content[chance.choice(digits)] = chance.choice(b"0123456789-e.")
    at = chance.randrange(len(content))
    content[at : at + chance.choice([0, 0, 1, 50])] = chance.randbytes(chance.choice([0, 0, 1]))
    return bytes(content)


def report(folder, *words, command="report"):
    """Runs `unleak COMMAND WORDS` with every output. Returns the one line, if it was refused."""
    paths = {name: folder / f"out.{name}" for name in FORMATS}
    options = [word for name, path in paths.items() for word in (f"--{name}", path)]
    with capped():
        done = CliRunner().invoke(
            main, [command, *map(str, (*options, *words))], catch_exceptions=False
        )
    outputs = [done.stdout, done.stderr]
    if done.exit_code in (0, 1):
        outputs += [path.read_bytes().decode() for path in paths.values()]
        json.loads(paths["json"].read_text(), parse_constant=pytest.fail)
    else:
        assert (done.exit_code, done.stdout) == (2, "")
        assert re.fullmatch(
            r"(unleak: the record .* is cut off.*\n)?unleak: .{10,400}\n", done.stderr
        )
    assert not re.search("(fault|bug) in unleak|unleak ran out", outputs[0] + outputs[1]), outputs[
        1
    ]
    assert not re.search("[\x00\x07\x1b\x9b\r\u202e]", "".join(outputs))
    return done.stderr if done.exit_code == 2 else None


def save(folder, files):
    (folder / "record").mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / "record" / name).write_bytes(content)
    return folder / "record"


def fuzz(count, attempt):
    """Tries them all before failing, as one long run should show each kind of failure."""
    failures, accepted = {}, 0
    for seed in seeds(count):
        try:
            accepted += attempt(random.Random(seed)) is None
        except Exception as error:
            failures.setdefault(repr(error)[:300], seed)
    assert not failures, "\n".join(f"seed {seed}: {text}" for text, seed in failures.items())
    assert accepted


@pytest.mark.parametrize(
    "damage", [changed_bytes, wrong_types, odd_values, missing_and_repeated_events, invented_events]
)
def test_damaged_records(tmp_path, damage):
    def attempt(chance):
        name = chance.choice([*RECORD, *[TRAINER] * 5])
        return report(tmp_path, save(tmp_path, {**RECORD, name: damage(RECORD[name], chance)}))

    fuzz(16, attempt)


@pytest.mark.parametrize("damage", ["bytes", "wrong types", "odd values"])
def test_damaged_json_reports(tmp_path, damage):
    whole, damaged = FIXTURE / "report.json", tmp_path / "damaged.json"

    def attempt(chance):
        content = json.loads(whole.read_text())
        if damage == "wrong types":
            replace_somewhere(content, Report, chance, lambda hint: chance.choice(MISFITS))
        for _ in range(30 * (damage == "odd values")):
            replace_somewhere(content, Report, chance, lambda hint: of_type(hint, chance))
        text = json.dumps({**content, "format": 1}).encode()
        damaged.write_bytes(changed_bytes(text, chance) if damage == "bytes" else text)
        return report(tmp_path, "--against", *chance.sample([whole, damaged], 2))

    fuzz(16, attempt)


def test_damaged_snapshots(tmp_path):
    whole, path = pickle.dumps(snapshot(train(6, keep(MIB), layers=1))), tmp_path / "a.pickle"

    def attempt(chance):
        content = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            content[chance.randrange(len(content))] = chance.randrange(256)
        path.write_bytes(content)
        return report(tmp_path, path)

    fuzz(16, attempt)


def test_damaged_source_files(tmp_path):
    programs = [path.read_bytes() for path in sorted(ROOT.glob("examples/*/faulty.py"))]

    def attempt(chance):
        words = re.split(rb"(\w+)", chance.choice(programs))
        for _ in range(chance.randint(1, 6)):
            words[chance.randrange(1, len(words), 2)] = chance.choice(words[1::2])
        content = b"".join(words)
        path = tmp_path / "train.py"
        path.write_bytes(changed_bytes(content, chance) if chance.random() < 0.5 else content)
        return report(tmp_path, path, command="check")

    fuzz(16, attempt)


def test_a_record_that_ends_after_any_event_gives_a_report(tmp_path):
    lines = RECORD[TRAINER].splitlines(keepends=True)
    growing, verdicts = reader.RunReader(save(tmp_path, {**RECORD, TRAINER: b""})), set()
    for count in range(len(lines) + 1):
        save(tmp_path, {TRAINER: b"".join(lines[:count]) + b"".join(lines[count:])[:9]})
        verdicts.add(diagnose(growing.read()).verdict)
    assert {"inconclusive", "leak"} <= verdicts


@pytest.mark.parametrize(
    ("piece", "count", "cause"),
    [
        (b"[", 1_000_000, "is damaged at line"),
        (b'{"a":', 200_000, "is damaged at line"),
        (b"9", 1_000_000, "is damaged at line"),
        (b"\n", 80_000_000, "too many lines"),
        (b"[],", 20_000_000, "is damaged at line"),
    ],
    ids=["deep lists", "deep objects", "a long number", "empty lines", "one long line"],
)
def test_costly_records_are_refused_within_the_caps(tmp_path, piece, count, cause):
    flood = RECORD[TRAINER] + b"[" + piece * count + b"[]]\n"
    assert cause in report(tmp_path, save(tmp_path, {**RECORD, TRAINER: flood}))
    (tmp_path / "record" / TRAINER).unlink()


def test_a_huge_file_is_refused_unread(tmp_path):
    os.truncate(save(tmp_path, RECORD) / TRAINER, 4 * MOST_BYTES)
    assert "is over 256 MiB" in report(tmp_path, tmp_path / "record")


def test_pipes_and_folders_in_a_record_are_not_opened(tmp_path):
    record = save(tmp_path, RECORD)
    os.mkfifo(record / "pipe.jsonl")
    os.mkfifo(record / "pipe.failed")
    (record / "folder.jsonl").mkdir()
    assert report(tmp_path, record) is None
    (record / "job.jsonl").unlink()
    assert report(tmp_path, record) is None
