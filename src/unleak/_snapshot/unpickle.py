"""Reads a pickle of plain data, and nothing else.

The standard unpickler is unsafe even with globals refused: a ten-byte memo index makes it take
gigabytes, and a nested tuple used as a key overflows the stack or hashes for years. This one
knows only the opcodes that a snapshot needs, and its cost is bounded by the length of the input.
"""

from __future__ import annotations

import pickle
import re
import struct
from collections.abc import Callable
from typing import Any

# Snapshots nest six deep, pickle fills containers 1,000 items at a time, and the smallest
# container in a snapshot, a frame, takes 16 bytes. Each bound leaves ample room.
_DEEPEST = 64
_TALLEST_STACK = 200_000
_BYTES_A_CONTAINER = 8
_CHECK_EVERY = 1 << 14
_WIDEST_INTEGER = 16

_CODE_OPCODES = b"".join(
    [
        *(pickle.GLOBAL, pickle.STACK_GLOBAL, pickle.INST, pickle.OBJ, pickle.REDUCE),
        *(pickle.NEWOBJ, pickle.NEWOBJ_EX, pickle.BUILD, pickle.PERSID, pickle.BINPERSID),
        *(pickle.EXT1, pickle.EXT2, pickle.EXT4),
    ]
)
# Most of a snapshot is call stacks: the same long runs of BINGET and LONG_BINGET, again and again.
_REFERENCES = re.compile(rb"(?:h.|j....){1,1000}", re.DOTALL)
_MOST_KNOWN_RUNS = 50_000
_OTHER_FORMATS = {
    b"PK": "is a zip archive, such as torch.save writes, and not a CUDA memory snapshot",
    b"\x1f\x8b": "is compressed with gzip: unpack it first",
}


class Refused(Exception):
    """The message completes a sentence that begins with the file's name."""


def unpickle(content: bytes) -> object:
    if not content:
        raise Refused("is empty")
    if not content.startswith(pickle.PROTO):
        raise Refused(
            _OTHER_FORMATS.get(content[:2], "is not a CUDA memory snapshot (a binary pickle)")
        )
    return _Machine(content).run()


class _Machine:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._at = 0
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: list[Any] = []
        self._known_runs: dict[bytes, list[Any]] = {}
        self._containers = 0

    def run(self) -> object:
        content, actions, next_check = self._content, self._actions(), 0
        try:
            while True:
                if self._at >= next_check:
                    next_check = self._at + _CHECK_EVERY
                    self._check_cost()
                opcode = content[self._at : self._at + 1]
                self._at += 1
                if action := actions.get(opcode):
                    action()
                elif opcode == pickle.STOP:
                    (result,) = self._stack
                    return result
                else:
                    raise self._refusal(opcode)
        except (IndexError, ValueError):
            raise Refused(f"is damaged near byte {self._at:,}") from None

    def _actions(self) -> dict[bytes, Callable[[], object]]:
        push, take, number = self._stack.append, self._take, self._number
        stack, marks = self._stack, self._marks
        return {
            pickle.PROTO: lambda: take(1),
            pickle.FRAME: lambda: take(8),
            pickle.MARK: lambda: marks.append(len(stack)),
            pickle.NONE: lambda: push(None),
            pickle.NEWTRUE: lambda: push(True),
            pickle.NEWFALSE: lambda: push(False),
            pickle.BININT1: lambda: push(number(1)),
            pickle.BININT2: lambda: push(number(2)),
            pickle.BININT: lambda: push(int.from_bytes(take(4), "little", signed=True)),
            pickle.LONG1: self._long,
            pickle.BINFLOAT: lambda: push(*struct.unpack(">d", take(8))),
            pickle.SHORT_BINUNICODE: lambda: push(take(number(1)).decode(errors="replace")),
            pickle.BINUNICODE: lambda: push(take(number(4)).decode(errors="replace")),
            pickle.EMPTY_DICT: lambda: self._push_container({}),
            pickle.EMPTY_LIST: lambda: self._push_container([]),
            pickle.EMPTY_TUPLE: lambda: push(()),
            pickle.TUPLE1: lambda: self._push_container(tuple(self._pop(1))),
            pickle.TUPLE2: lambda: self._push_container(tuple(self._pop(2))),
            pickle.TUPLE3: lambda: self._push_container(tuple(self._pop(3))),
            pickle.TUPLE: lambda: self._push_container(tuple(self._pop_marked())),
            pickle.APPEND: lambda: self._extend(self._pop(1)),
            pickle.APPENDS: lambda: self._extend(self._pop_marked()),
            pickle.SETITEM: lambda: self._update(self._pop(2)),
            pickle.SETITEMS: lambda: self._update(self._pop_marked()),
            pickle.MEMOIZE: lambda: self._memo.append(stack[-1]),
            pickle.BINPUT: lambda: self._put(number(1)),
            pickle.LONG_BINPUT: lambda: self._put(number(4)),
            pickle.BINGET: self._get_run,
            pickle.LONG_BINGET: self._get_run,
        }

    def _refusal(self, opcode: bytes) -> Refused:
        if not opcode:
            return _cut_off()
        if opcode in _CODE_OPCODES:
            return Refused(
                "names a Python global, which no CUDA memory snapshot does: "
                "it was not loaded, since that could run code"
            )
        return Refused(f"is damaged near byte {self._at:,}, or is not a CUDA memory snapshot")

    def _check_cost(self) -> None:
        if (
            len(self._marks) > _DEEPEST
            or len(self._stack) > _TALLEST_STACK
            or self._containers > (self._at + _CHECK_EVERY) // _BYTES_A_CONTAINER
        ):
            raise Refused("would take far more memory than a CUDA memory snapshot of its size")

    def _take(self, count: int) -> bytes:
        start = self._at
        self._at = end = start + count
        if end > len(self._content):
            raise _cut_off()
        return self._content[start:end]

    def _number(self, width: int) -> int:
        return int.from_bytes(self._take(width), "little")

    def _long(self) -> None:
        digits = self._take(self._number(1))
        if len(digits) > _WIDEST_INTEGER:
            raise ValueError("too wide for a size or an address")
        self._stack.append(int.from_bytes(digits, "little", signed=True))

    def _push_container(self, container: object) -> None:
        self._containers += 1
        self._stack.append(container)

    def _pop(self, count: int) -> list[Any]:
        start = len(self._stack) - count
        if start < 0 or count < 0:
            raise ValueError("too few items")
        items = self._stack[start:]
        del self._stack[start:]
        return items

    def _pop_marked(self) -> list[Any]:
        return self._pop(len(self._stack) - self._marks.pop())

    def _extend(self, items: list[Any]) -> None:
        if type(self._stack[-1]) is not list:
            raise ValueError("not a list")
        self._stack[-1].extend(items)

    def _update(self, items: list[Any]) -> None:
        if type(self._stack[-1]) is not dict:
            raise ValueError("not a dict")
        keys = items[::2]
        # Strings hash with a secret seed. Other keys can be made to collide or to hash slowly.
        if any(type(key) is not str or len(key) > 1000 for key in keys):
            raise Refused("is not a CUDA memory snapshot: it has a key that is not a name")
        self._stack[-1].update(zip(keys, items[1::2], strict=True))

    def _put(self, index: int) -> None:
        if index != len(self._memo):
            raise ValueError("pickle numbers its memo in order")
        self._memo.append(self._stack[-1])

    def _get_run(self) -> None:
        match = _REFERENCES.match(self._content, self._at - 1)
        if not match:
            raise _cut_off()
        run, self._at = match[0], match.end()
        if (items := self._known_runs.get(run)) is None:
            if len(self._known_runs) >= _MOST_KNOWN_RUNS:
                self._known_runs.clear()
            items = self._known_runs[run] = [
                self._memo[int.from_bytes(reference[1:], "little")]
                for reference in re.findall(rb"(?s)h.|j....", run)
            ]
        self._stack.extend(items)


def _cut_off() -> Refused:
    return Refused("is cut off: it was not written or copied to its end")
