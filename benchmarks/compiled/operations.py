"""What a compiled program runs and how often, read from its text, and the memory that it takes."""

import collections
import json
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import jax

_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*)", re.MULTILINE)
_ON_TPU = r'"estimated_cycles":"(\d+)"'
# These only name memory, or wait.
_NO_KERNEL = re.compile("parameter|constant|tuple|get-tuple-element|bitcast|opt-barrier|.*-done")


class Operation(NamedTuple):
    name: str
    shape: str
    opcode: str
    details: str  # Operands and attributes.

    @property
    def source(self) -> str:
        """The scopes of the JAX operation that it came from."""
        return self.find(r'op_name="([^"]*)"') or ""

    @property
    def cycles(self) -> float:
        """The compiler's estimate, or 0 where it makes none, as for a call to cuBLAS."""
        if on_tpu := self.find(_ON_TPU):
            return int(on_tpu)
        costs = json.loads(self.find(r'"reification_cost":(\[.*?\])') or "[]")
        by_model = {cost["name"]: cost["end_to_end_cycles"] for cost in costs}
        # The unnamed model knows no tiles, and is far off for a Triton kernel.
        return by_model.get("indexing-cost-model", by_model.get("", 0))

    def find(self, pattern: str) -> str | None:
        return match[1] if (match := re.search(pattern, self.details)) else None


def peak_bytes(compiled: jax.stages.Compiled) -> int:
    memory = compiled.memory_analysis()
    results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes + results


def count_runs(text: str, open_trips: int) -> collections.Counter[Operation]:
    """How often each kernel runs. A loop that no constant bounds makes `open_trips` trips."""
    computations = {
        "" if is_entry else name: [Operation(*parts) for parts in _INSTRUCTION.findall(body)]
        for is_entry, name, body in _COMPUTATION.findall(text)
    }

    def trips(loop: Operation) -> int:
        if known := loop.find(r'"known_trip_count":\{"n":"(\d+)"'):
            return int(known)
        condition = list(within(loop.find(r"condition=%([\w.-]+)")))
        bounds = [
            int(bound)
            for operation in condition
            if operation.opcode == "constant" and operation.shape.startswith("s32[]")
            if (bound := operation.find(r"^(\d+)\)"))
        ]
        return max(bounds, default=open_trips)

    def within(name: str) -> Iterator[Operation]:
        for operation in computations[name]:
            yield operation
            if operation.opcode == "fusion":
                yield from within(operation.find(r"calls=%([\w.-]+)"))

    def visit(name: str, times: int) -> Iterator[tuple[Operation, int]]:
        for operation in computations[name]:
            if operation.opcode == "while":
                for part in ("condition", "body"):
                    called = operation.find(rf"{part}=%([\w.-]+)")
                    yield from visit(called, times * trips(operation))
            elif operation.opcode in ("call", "async-start"):
                yield from visit(operation.find(r"(?:to_apply|calls)=%([\w.-]+)"), times)
            elif operation.cycles or not _NO_KERNEL.fullmatch(operation.opcode):
                yield operation, times

    runs = collections.Counter[Operation]()
    for operation, times in visit("", 1):
        runs[operation] += times
    given = len(re.findall(_ON_TPU, text))
    if missed := given - sum(bool(operation.find(_ON_TPU)) for operation in runs):
        warnings.warn(f"The count leaves out {missed} of {given} estimates.", stacklevel=2)
    return runs
