"""Read pickles as inert data. No name in a file is imported or called.

The opcodes only ever build containers and `_Record`s. A second pass turns the records that
describe NumPy's arrays into arrays, and any other into a dict of its attributes.
"""

from __future__ import annotations

import io
import math
import pickletools
import re
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from demoreel.model.errors import ParsingError

MAX_PICKLE_BYTES = 1 << 30
MAX_OPCODES = 20_000_000
MAX_NESTING = 64
MAX_GROWTH = 64
"""A pickle may expand to this many times its size, by referring to one value repeatedly."""
_ALWAYS_ALLOWED = 16 << 20
_VALUE_BYTES = 16
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES)[1248]?|BYTEARRAY8")
_LITERALS = {code.name for code in pickletools.opcodes if _LITERAL.fullmatch(code.name)}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_DTYPE = re.compile(r"[biufcOSUMm][0-9]{1,6}")
_SEQUENCES = ("list", "tuple", "set", "frozenset", "deque")
_OWN_STORAGE = ("torch", "pandas", "joblib", "jax", "tensorflow")

Keys = tuple[str, ...]


@dataclass(eq=False)
class _Record:
    """A record names a class or a function, and holds what the pickle would have given it."""

    name: str
    args: Any = ()
    state: Any = None
    items: list[Any] = field(default_factory=list)
    pairs: list[Any] = field(default_factory=list)
    """Keys and values alternate. They are not hashed until their nesting has been checked."""

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


class Unreadable(NamedTuple):
    """This stands for a value that only its own library can read."""

    kind: str


def read_pickle(data: bytes) -> tuple[Any, dict[Keys, str]]:
    """Return the content, and the class of each unreadable value by the keys that lead to it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            values = _run(data)
            builder = _Builder(MAX_GROWTH * len(data) + _ALWAYS_ALLOWED)
            built, found = builder.build(values if values[1:] else values[0]), dict[Keys, str]()
            return _readable(built, (), found) if builder.has_unreadable else built, found
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ParsingError("the file is not a whole pickle") from error


def _readable(value: Any, keys: Keys, found: dict[Keys, str]) -> Any:
    if isinstance(value, Unreadable):
        found[keys] = value.kind
        return None
    if isinstance(value, dict):
        return {key: _readable(item, (*keys, key), found) for key, item in value.items()}
    return [_readable(item, keys, found) for item in value] if isinstance(value, list) else value


def _run(data: bytes) -> list[Any]:
    """Return each pickle's value. A recorder may dump one a step into the same file."""
    values: list[Any] = []
    stream, count = io.BytesIO(data), 0
    while stream.tell() < len(data) or not values:
        machine = _Machine()
        for code, argument, _ in pickletools.genops(stream):
            count += 1
            if count > MAX_OPCODES:
                raise ParsingError(f"the pickle is past the limit of {MAX_OPCODES:,} opcodes")
            machine.apply(code.name, argument)
        values.append(machine.stack.pop())
    return values


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def apply(self, code: str, argument: Any) -> None:
        stack = self.stack
        if code in _LITERALS:
            stack.append(bytes(argument) if code == "BYTEARRAY8" else argument)
        elif code == "MEMOIZE":
            self._memo[len(self._memo)] = stack[-1]
        elif code.endswith("PUT"):
            self._memo[argument] = stack[-1]
        elif code.endswith("GET"):
            stack.append(self._memo[argument])
        elif code == "MARK":
            self._marks.append(len(stack))
        elif code in ("APPEND", "APPENDS", "ADDITEMS"):
            added = self._pop(1) if code == "APPEND" else self._marked()
            (stack[-1] if type(stack[-1]) is list else stack[-1].items).extend(added)
        elif code in ("SETITEM", "SETITEMS"):
            added = self._pop(2) if code == "SETITEM" else self._marked()
            stack[-1].pairs.extend(added)
        elif code == "BUILD":
            state = stack.pop()
            stack[-1].state = state
        elif code == "POP" and not (self._marks and self._marks[-1] == len(stack)):
            stack.pop()
        elif code in ("POP", "POP_MARK"):
            self._marked()
        elif code not in ("PROTO", "FRAME", "STOP"):
            stack.append(self._make(code, argument))

    def _make(self, code: str, argument: Any) -> Any:
        match code:
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "LIST" | "TUPLE" | "FROZENSET":
                return self._marked()
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return self._pop(int(code[-1]))
            case "EMPTY_DICT" | "DICT":
                return _Record("dict", pairs=self._marked() if code == "DICT" else [])
            case "GLOBAL" | "INST":
                return _Record(argument.replace(" ", "."), self._marked() if code == "INST" else ())
            case "STACK_GLOBAL":
                return _Record(".".join(self._pop(2)))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, args, *_ = self._pop(3 if code == "NEWOBJ_EX" else 2)
                return _Record(maker.name, args)
            case "OBJ":
                maker, *args = self._marked()
                return _Record(maker.name, args)
            case "DUP":
                return self.stack[-1]
            case _ if code in _CONSTANTS:
                return _CONSTANTS[code]
        raise ParsingError(f"the pickle refers to data outside the file ({code})")

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        start = self._marks.pop()
        values = self.stack[start:]
        del self.stack[start:]
        return values


class _Builder:
    def __init__(self, allowed_bytes: int) -> None:
        self.has_unreadable = False
        self._allowed = allowed_bytes
        self._open: set[int] = set()

    def build(self, value: Any) -> Any:
        self._spend(_VALUE_BYTES + (len(value) if isinstance(value, str | bytes) else 0))
        if not isinstance(value, list | tuple | _Record):
            return value
        if id(value) in self._open:
            return None  # An object that points back at its owner.
        if len(self._open) >= MAX_NESTING:
            raise ParsingError(f"the pickle is nested past the limit of {MAX_NESTING} levels")
        self._spend(4 * _VALUE_BYTES)
        self._open.add(id(value))
        built = self._record(value) if isinstance(value, _Record) else list(map(self.build, value))
        self._open.remove(id(value))
        return built

    def _spend(self, size: int) -> None:
        self._allowed -= size
        if self._allowed < 0:
            raise ParsingError(f"the pickle expands past the limit of {MAX_GROWTH} times its size")

    def _record(self, record: _Record) -> Any:
        name, args = record.short_name, record.args
        package = record.name.partition(".")[0]
        if package == "numpy" and name in ("_reconstruct", "_frombuffer", "scalar"):
            return self._array(record)
        if package in _OWN_STORAGE:
            self.has_unreadable = True
            return Unreadable(f"a {package} object")
        if record.name == "_codecs.encode":
            return self.build(args[0]).encode("latin-1")
        if record.pairs or name in ("dict", "OrderedDict", "defaultdict"):
            listed = self.build(args[0]) if name == "OrderedDict" and args else []
            built = list(map(self.build, record.pairs))
            pairs = [*listed, *zip(built[::2], built[1::2], strict=True)]
            return {str(key): value for key, value in pairs}
        if record.items:
            return list(map(self.build, record.items))
        if record.state is not None:
            state = self.build(record.state)
            # A class with slots gives two dicts.
            is_pair = isinstance(state, list) and len(state) == 2 and isinstance(state[1], dict)
            return {**(state[0] or {}), **state[1]} if is_pair else state
        built = self.build(args)
        is_wrapper = len(built) == 1 or (name in _SEQUENCES and built)
        return built[0] if is_wrapper else built or None

    def _array(self, record: _Record) -> Any:
        if record.short_name == "_reconstruct":
            shape, described, is_fortran, data = record.state[-4:]
        elif record.short_name == "_frombuffer":
            data, described, shape, order = record.args[:4]
            is_fortran = order == "F"
        else:
            (described, data), shape, is_fortran = record.args, (), False
        dtype, data = self._dtype(described), self.build(data)
        if dtype is None:
            self.has_unreadable = True
            return Unreadable("a structured NumPy array")
        if not all(type(size) is int and 0 <= size < 1 << 31 for size in shape) or shape[32:]:
            raise ValueError(shape)
        if dtype.hasobject:
            return _nested(data, shape) if record.short_name == "_reconstruct" else data
        data = data.encode("latin-1") if isinstance(data, str) else data  # From Python 2.
        values = np.frombuffer(data, dtype) if data else np.empty(0, dtype)
        values = values.reshape(shape, order="F" if is_fortran is True else "C")
        if dtype.kind == "U" and np.any(np.frombuffer(data, dtype.str[0] + "u4") > 0x10FFFF):
            raise ValueError(dtype)
        return None if not values.size else values if shape else values[()]

    def _dtype(self, described: _Record) -> np.dtype[Any] | None:
        code, order = described.args[0], described.state[1]
        if not _DTYPE.fullmatch(code):
            return None
        if code[0] in "Mm":
            unit = self.build(described.state[-1])[-1][0]
            code += f"[{unit.decode() if isinstance(unit, bytes) else unit}]"
        return np.dtype("O" if code[0] == "O" else (order if order in ("<", ">") else "") + code)


def _nested(items: list[Any], shape: list[int]) -> Any:
    """Return an array of objects as lists."""
    if not isinstance(items, list) or len(items) != math.prod(shape):
        raise ValueError(shape)
    for size in reversed(shape[1:]) if items else ():
        items = [items[start : start + size] for start in range(0, len(items), size)]
    return items if shape else items[0]
