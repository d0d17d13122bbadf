"""Models of the code that is not interpreted: C and C++ libraries, BLAS, OpenMP, and the unknown."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NoReturn

from scalejudge.analyzer.expectation.dependence.effects import ALLOCATORS, HARMLESS, SYNCHRONISES
from scalejudge.analyzer.expectation.dependence.standard import STRINGS, TEXT_TO_NUMBER
from scalejudge.analyzer.expectation.libraries.communication import Communication
from scalejudge.analyzer.expectation.libraries.containers import Containers
from scalejudge.analyzer.expectation.libraries.fortran import FortranRuntime
from scalejudge.analyzer.expectation.libraries.heap import Heap
from scalejudge.analyzer.expectation.libraries.inputs import Inputs
from scalejudge.analyzer.expectation.libraries.machine import ControlFlow, Machine, Model
from scalejudge.analyzer.expectation.libraries.teams import Teams
from scalejudge.analyzer.expectation.libraries.threads import Threads
from scalejudge.analyzer.expectation.libraries.unseen import UnseenCode
from scalejudge.analyzer.expectation.state.contents import END
from scalejudge.analyzer.expectation.state.control import Invocation, NoReturnError
from scalejudge.analyzer.expectation.state.work import Leaf
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import Object, Value, natural, targets_of, unknown
from scalejudge.passes import libraries

# The arguments whose product is a routine's cost, in Fortran's order.
_BLAS_EXTENTS = {
    "gemv": (1, 2),
    "ger": (0, 1),
    "symv": (1, 1),
    "trsv": (3, 3),
    "trmv": (3, 3),
    "gemm": (2, 3, 4),
    "syrk": (2, 2, 3),
    "syr2k": (2, 2, 3),
    "symm": (2, 3),
    "trsm": (4, 5),
    "trmm": (4, 5),
}
_CBLAS_LEFT = 141
_READS_TEXT = re.compile(r"^_ZNK(?!.*(3str|6substr)E)|^_ZSt(eq|ne|lt)|ixEm$")


def _size_of_text(member: str) -> Poly:
    """Of the object that a member of a string changes; a stream's is not known."""
    return algebra.number(32) if re.match(r"_ZNK?St(7__cxx11|3__1)12basic_string", member) else unknown()


class Externals:
    def __init__(self, machine: Machine, control: ControlFlow) -> None:
        self._machine, self._control = machine, control
        self.inputs, self.heap, self._unseen = Inputs(machine), Heap(machine), UnseenCode(machine)
        self._mpi = Communication(machine, control, self.inputs, self._unseen)
        self._fortran = FortranRuntime(machine, self.inputs, self.heap, self._unseen)
        self.threads = Threads(machine, control)
        self._teams, self._containers = (
            Teams(machine, control, self.threads),
            Containers(machine, control, self.heap),
        )
        self._models: dict[Object, Model | None] = {}
        self._named: dict[str, Model] = {
            "posix_memalign": lambda call: self._allocate_into(call, 0),
            "MPI_Alloc_mem": lambda call: self._allocate_into(call, 2),
            "qsort": self._qsort,
            **dict.fromkeys(
                ("rand", "random", "lrand48", "strlen"), lambda call: natural(f"the result of {call.name}")
            ),
            "fread": self._read_file,
            "read": lambda call: self._read_file(replace(call, values=[call[1], call[2], ONE])),
            "__cxa_throw": self._throw,
            **dict.fromkeys(("setjmp", "_setjmp", "__sigsetjmp"), self._set_jump),
            "__cxa_guard_acquire": lambda call: ONE,
            "__cxa_guard_release": lambda call: self._machine.store(call[0], ONE, 1, "i"),
            "__dynamic_cast": lambda call: unknown(targets=targets_of(call[0])),
            "pthread_create": self.threads.create,
            "bsearch": self._bsearch,
            **self._teams.models,
            "__kmpc_omp_task_alloc": lambda call: self._control.skip(
                replace(call, operation=None), "it starts OpenMP tasks", None
            ),
            **dict.fromkeys(libraries.EXITS, self._exit),
            **dict.fromkeys((*libraries.FAILURES, "mpi_abort_"), self._fail),
            **dict.fromkeys(libraries.CLOCKS, self._clock),
            **dict.fromkeys(libraries.WRITE_TEXT, self._write_text),
        }

    def model(self, target: Object) -> Model | None:
        """None for a function whose summary is to be interpreted."""
        if target not in self._models:
            self._models[target] = self._find_model(target)
        return self._models[target]

    def _find_model(self, target: Object) -> Model | None:
        name = target.name
        if target.definition is not None:
            function = target.definition.function
            if function.role != "library":
                return None
            if name.endswith("_Vector_impl_dataC2Ev"):
                return self._empty_vector
            if TEXT_TO_NUMBER.match(name):
                return self.inputs.from_text
            return (
                self._standard_library if STRINGS.match(name) else self._containers.model(target.definition)
            )
        if (
            model := self._named.get(name)
            or self.inputs.model(name)
            or self._fortran.model(name)
            or self._mpi.model(name)
            or self._containers.external(name)
        ):
            return model
        if SYNCHRONISES.fullmatch(name):
            return self.threads.wait
        if libraries.memory_routine(name):
            return self._memory_routine
        if libraries.blas_routine(name):
            return self._blas
        if ALLOCATORS.fullmatch(name):
            return self.heap.allocate
        if name.startswith("__kmpc_for_static_init_"):
            return self._static_schedule
        if name.startswith("__kmpc_dispatch_"):
            return self._dynamic_schedule
        if name in libraries.READ_ONLY or HARMLESS.match(name) or libraries.OPENMP.fullmatch(name):
            return lambda call: unknown(f"the result of {name}", self._unseen.given(call))
        if libraries.is_standard_cxx(name) and not re.search("_Rb_tree|_List_node|thread", name):
            return self._standard_library
        if re.search("thread|once|future", name):
            return self._run_other_code
        return self._run_unseen

    def _run_unseen(self, call: Invocation) -> Poly:
        self.threads.synchronise()
        return self._unseen.run(
            call, f"a value that {call.name} may change", not libraries.is_system(call.name)
        )

    def _standard_library(self, call: Invocation) -> Poly:
        """A member function changes its own object, and a stream's input changes what it reads into."""
        memory, name = self._machine.memory, call.name
        reads = re.search(r"Si(rs|4read|7getline|3get)|getline|_ZStrs|4swap", name)
        changed = range(len(call.values)) if reads else range(0 if _READS_TEXT.search(name) else 1)
        for position in changed:
            if position < len(call.values) and targets_of(call[position]):
                extent = call.extents[position] if position < len(call.extents) else 0
                length = algebra.number(extent) if extent > 0 else _size_of_text(name)
                memory.havoc_range(call[position], length)
        if name.endswith(("c_strEv", "4dataEv")) or re.search("ixEm|2atEm", name):
            return unknown("text", frozenset({self._machine.outside}))
        if re.search("St(eq|ne)I|7compare|4find", name):
            return self.inputs.option("a comparison of strings")
        is_output = re.search("Sols|_ZStls|ostream", name) is not None
        return unknown(
            "text or the state of a stream",
            targets_of(call[0]) if is_output else frozenset({self._machine.outside}),
        )

    def _empty_vector(self, call: Invocation) -> None:
        """It gets storage at once, because the path on which push_back allocates is not followed."""
        storage = self.heap.allocate(call)
        for offset in (0, 8, 16):
            self._machine.store(call[0] + offset, storage, 8, "p")

    def _allocate_into(self, call: Invocation, position: int) -> Poly:
        asked = call[0] if call.name == "MPI_Alloc_mem" else call[2]
        self._machine.conditions.note("memory", "the allocation", asked, call.site)
        self._machine.store(call[position], self.heap.allocate(call), 8, "p")
        return ZERO

    def _memory_routine(self, call: Invocation) -> Poly:
        name, length = libraries.memory_routine(call.name) or "", call[2]
        size = length.constant
        if size is None or size >= libraries.SMALL_COPY_BYTES:
            self._machine.add(Leaf("library", name, call.site, length))
        if name != "memset":
            self.heap.copy(call[0], call[1], length)
        elif call[1] == ZERO:
            self._machine.memory.clear(call[0], length)
        else:
            self._machine.memory.havoc_range(call[0], length)
        return call[0]

    def _qsort(self, call: Invocation) -> None:
        self._control.call_back(call)
        self._machine.add(Leaf("library", "qsort", call.site, call[1] * algebra.log2(call[1] + 1)))
        self.heap.shuffle_elements(call[0])

    def _bsearch(self, call: Invocation) -> Poly:
        self._control.call_back(call)
        return unknown("the result of bsearch", targets_of(call[1]))

    def _run_other_code(self, call: Invocation) -> Value:
        self.threads.share(call)
        self.threads.synchronise()
        return self._control.skip(replace(call, operation=None), f"{call.name} runs other code", None)

    def _blas(self, call: Invocation) -> Poly:
        routine, is_c = libraries.blas_routine(call.name) or ("", False)
        positions = _BLAS_EXTENTS.get(routine, (0,))
        shift = int(is_c and routine in _BLAS_EXTENTS)  # the C interface starts with the storage order

        def argument(position: int) -> Poly:
            value = call[position + shift] if is_c else self._machine.load(call[position], 4, "i")
            return value if isinstance(value, Poly) else unknown()

        cost, is_upper = ONE, False
        for position in positions:
            cost = cost * argument(position)
        if routine in ("symm", "trsm", "trmm"):
            side = call[1].constant if is_c else None
            rows, columns = map(argument, positions)
            cost, is_upper = (
                cost * (rows + columns if side is None else rows if side == _CBLAS_LEFT else columns),
                side is None,
            )
        self._machine.add(Leaf("library", call.name, call.site, cost, is_upper=is_upper))
        for value in call.values:
            for target in targets_of(value):
                self._machine.memory.havoc(target, range(END), lambda cell: cell.kind == "f")
        return unknown()

    def _read_file(self, call: Invocation) -> Poly:
        self._machine.memory.havoc_range(call[0], call[1] * call[2], reason="data read from a file")
        return unknown("how much of a file was read")

    def _write_text(self, call: Invocation) -> Poly:
        for target in targets_of(call[0]):
            self._machine.memory.havoc(target, range(END), lambda cell: cell.size == 1)
        return unknown("text", targets_of(call[0]) or frozenset(self.inputs.words) | {self._machine.outside})

    def _clock(self, call: Invocation) -> Poly:
        for value in call.values:
            for offset in (
                (0, 8, 16, 24) if call.name == "getrusage" else (0,) if call.name == "time" else (0, 8)
            ):
                if isinstance(value, Poly) and targets_of(value):
                    self._machine.store(value + offset, unknown("a clock", polls=True), 8, "i")
        return unknown("a clock", polls=True)

    def _exit(self, call: Invocation) -> NoReturn:
        if not call[0].constant:
            self._control.leave_loops_early()
        raise NoReturnError

    def _throw(self, call: Invocation) -> NoReturn:
        self._control.throw()
        raise NoReturnError

    def _set_jump(self, call: Invocation) -> Value:
        return self._control.skip(
            replace(call, operation=None), "longjmp may come back here any number of times", None
        )

    def _fail(self, call: Invocation) -> NoReturn:
        raise NoReturnError

    def _static_schedule(self, call: Invocation) -> None:
        """The one thread keeps the whole range, and its stride leads past the end."""
        size = 8 if "_8" in call.name else 4
        first, last = (self._machine.load(call[position], size, "i") for position in (4, 5))
        stride = last - first + 1 if isinstance(first, Poly) and isinstance(last, Poly) else None
        self._machine.store(call[6], stride, size, "i")
        self._machine.store(call[3], ONE, 4, "i")
        self._teams.share_next_loop(call)

    def _dynamic_schedule(self, call: Invocation) -> Poly | None:
        """All trips come as one chunk. A flag in memory says whether it has been handed out."""
        machine, size = self._machine, 8 if "_8" in call.name else 4
        state = machine.global_object((".chunks", None))
        if "_init_" in call.name:
            self._teams.share_next_loop(call)
            for offset, value in enumerate((ONE, call[3], call[4])):
                machine.store(state.address + 8 * offset, value, 8, "i")
        if "_next_" not in call.name:
            return None
        pending, first, last = (machine.load(state.address + 8 * offset, 8, "i") for offset in range(3))
        machine.store(state.address, ZERO, 8, "i")
        for pointer, bound in ((call[2], unknown()), (call[3], first), (call[4], last)):
            machine.store(pointer, bound, 4 if pointer is call[2] else size, "i")
        return pending if isinstance(pending, Poly) else None
