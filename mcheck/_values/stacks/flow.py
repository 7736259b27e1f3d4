"""What a function's bytecode says about each point in it: the stack's depth, and the live locals."""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType
from typing import Literal, NamedTuple

_ENDS = frozenset({"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"})
_GOTOS = frozenset({"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"})
# END_ASYNC_FOR has an offset, but only to say where it came from.
_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs}) - {dis.opmap["END_ASYNC_FOR"]}
_LOCALS = frozenset({*dis.haslocal, *dis.hasfree})
_REFLECTIVE = frozenset(
    {"locals", "vars", "dir", "eval", "exec", "super", "f_locals", "_getframe", "currentframe"}
)


class Point(NamedTuple):
    """An instruction that is under way."""

    name: str  # the same in every run
    opname: str
    arg: int
    depth: int  # of the stack, as the instruction begins
    live: tuple[int, ...]  # the locals that may be read after it, before they are next assigned
    result: Literal["dropped", "returned", "used"]  # what becomes of the value of a call or an `await`


def count_locals(code: CodeType) -> int:
    return len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)


def _effect(instruction: dis.Instruction, jump: bool, precalls: bool) -> int:
    if instruction.opname == "RETURN_GENERATOR":
        return 1
    if precalls and instruction.opname in ("PRECALL", "CALL"):  # 3.11 books the operands to the wrong one
        return 0 if instruction.opname == "PRECALL" else -1 - (instruction.arg or 0)
    return dis.stack_effect(instruction.opcode, instruction.arg, jump=jump)


def _access(instruction: dis.Instruction) -> tuple[int, int]:
    """The locals that an instruction reads, and those that it assigns, as bit masks."""
    arg, opname = instruction.arg or 0, instruction.opname
    if instruction.opcode not in _LOCALS:
        return 0, 0
    first, second = 1 << (arg >> 4), 1 << (arg & 15)
    return {
        "STORE_FAST": (0, 1 << arg),
        "STORE_FAST_STORE_FAST": (0, first | second),
        "STORE_FAST_LOAD_FAST": (second & ~first, first),
        "LOAD_FAST_LOAD_FAST": (first | second, 0),
        "LOAD_FAST_BORROW_LOAD_FAST_BORROW": (first | second, 0),
    }.get(opname, (1 << arg, 0))


def _settle_liveness(
    listed: list[dis.Instruction], edges: list[list[int]], handlers: dict[int, int]
) -> list[int]:
    """The locals that are live after each instruction, whether or not it raises."""
    accesses = [_access(instruction) for instruction in listed]
    before, after = [0] * len(listed), [0] * len(listed)
    changed = True
    while changed:
        changed = False
        for at in reversed(range(len(listed))):
            live = 0
            for successor in edges[at]:
                live |= before[successor]
            caught = before[handlers[at]] if at in handlers else 0
            after[at] = live | caught
            live = live & ~accesses[at][1] | accesses[at][0] | caught
            changed, before[at] = changed or live != before[at], live
    return after


def _fate(instruction: dis.Instruction, live: int) -> Literal["dropped", "returned", "used"]:
    """Of the value on top of the stack, given the next instruction and the locals that are live after it."""
    if instruction.opname == "POP_TOP" or (
        instruction.opname == "STORE_FAST" and not live >> (instruction.arg or 0) & 1
    ):
        return "dropped"
    return "returned" if instruction.opname == "RETURN_VALUE" else "used"


@lru_cache(maxsize=4096)
def points(code: CodeType) -> dict[int, Point]:
    """The point for each value that `f_lasti` can have. Empty if the bytecode is not understood."""
    bytecode = dis.Bytecode(code)
    listed = list(bytecode)
    position = {instruction.offset: at for at, instruction in enumerate(listed)}
    precalls = "PRECALL" in dis.opmap
    handlers: dict[int, int] = {}
    pending = [(0, 0)]
    for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
        covered = (position[offset] for offset in range(entry.start, entry.end, 2) if offset in position)
        handlers |= dict.fromkeys(covered, position[entry.target])
        pending.append((position[entry.target], entry.depth + 1 + entry.lasti))
    edges: list[list[int]] = [[] for _ in listed]
    depths: dict[int, int] = {}
    while pending:
        at, depth = pending.pop()
        if at in depths:
            if depths[at] != depth:
                return {}
            continue
        if not 0 <= depth <= code.co_stacksize + 1:
            return {}
        depths[at], instruction = depth, listed[at]
        onward = [(position[instruction.argval], True)] if instruction.opcode in _JUMPS else []
        if instruction.opname not in _ENDS | _GOTOS:
            onward.append((at + 1, False))
        edges[at] = [target for target, _ in onward]
        pending += [(target, depth + _effect(instruction, jump, precalls)) for target, jump in onward]

    after = _settle_liveness(listed, edges, handlers)
    every, reflective = range(count_locals(code)), not _REFLECTIVE.isdisjoint(code.co_names)
    found: dict[int, Point] = {}
    for at in depths:
        end = listed[at + 1].offset if at + 1 < len(listed) else len(code.co_code)
        acting = at
        while listed[acting].opname == "PRECALL" or listed[acting].opname == "EXTENDED_ARG":
            acting += 1
        instruction = listed[acting]
        span = ":".join(map(str, instruction.positions or ()))
        live = tuple(index for index in every if reflective or after[acting] >> index & 1)
        name = f"{code.co_qualname}:{span}:{instruction.offset}"
        is_subscript = instruction.opname == "BINARY_OP" and instruction.argrepr == "[]"
        opname = "BINARY_SUBSCR" if is_subscript else instruction.opname
        following = position[instruction.argval] if opname == "SEND" else acting + 1
        following += following < len(listed) and listed[following].opname == "END_SEND"
        result = (
            "used" if reflective or following == len(listed) else _fate(listed[following], after[following])
        )
        point = Point(name, opname, instruction.arg or 0, depths[acting], live, result)
        found |= dict.fromkeys(range(listed[at].offset, end, 2), point)
    return found
