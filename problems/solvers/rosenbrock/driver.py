"""The loop around the step. Each lane has its own time, and takes the next job when it is done.

while a lane has a job:
    for each lane:
        write the outputs that its last step has passed
        if its job has ended, hand that back and take the next
    step all lanes
"""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from problems.compiler.llvm_arithmetic import FLAGS
from problems.compiler.llvm_code import (
    DOUBLE,
    INTEGER,
    POINTER,
    LlvmCode,
    counting,
    new_function,
)
from problems.solvers.rosenbrock.step import RUNNING, StepLayout

#: An output is written this many species at a time.
BLOCK = 8
IDLE = INTEGER(-1)


class Driver:
    """Writes `name(step, memory, lanes, jobs, count, places, width, cursors, times, length, out)`.

    `step` works on so many `lanes`, in one table of `memory` or more. `jobs` has `count` rows of
    `width` columns, which are updated. `places` has each column's row in a table. `cursors` has
    each job's next place in `times`, which end with infinity. `out` has `length` times per job.
    """

    def __init__(self, code: LlvmCode, step: StepLayout, name: str, output: ir.Type) -> None:
        self.code, self.step, self.output = code, step, output
        whole, of_memory = INTEGER.as_pointer(), ir.FunctionType(ir.VoidType(), [POINTER])
        of_jobs = [of_memory.as_pointer(), POINTER, INTEGER, POINTER, INTEGER, whole, INTEGER]
        of_outputs = [whole, POINTER, INTEGER, output.as_pointer()]
        function = new_function(code.module, of_jobs + of_outputs, name)
        self.take_step, self.memory, self.lanes, self.jobs, self.count = function.args[:5]
        self.places, self.width, self.cursors = function.args[5:8]
        self.times, self.row_length, self.outputs = function.args[8:]
        self.b = ir.IRBuilder(function.append_basic_block())
        self._write()

    def _write(self) -> None:
        b, lanes, in_a_table = self.b, self.lanes, INTEGER(self.code.lanes)
        held, following, busy = b.alloca(INTEGER, lanes), b.alloca(INTEGER), b.alloca(INTEGER)
        b.store(INTEGER(0), following)
        b.store(INTEGER(0), busy)
        with self._each(INTEGER(0), lanes) as lane:
            b.store(IDLE, b.gep(held, [lane]))

        def is_work_left(_: ir.Value) -> ir.Value:
            with self._each(INTEGER(0), lanes) as number:
                table = b.mul(b.sdiv(number, in_a_table), INTEGER(self.code.program.rows))
                lane = b.add(b.mul(table, in_a_table), b.srem(number, in_a_table))
                slot = b.gep(held, [number])
                with b.if_then(b.icmp_signed("!=", job := b.load(slot), IDLE)):
                    self._write_outputs(lane, job)
                    status = b.load(self._cell(self.step.rows["status"], lane))
                    with b.if_then(b.fcmp_unordered("!=", status, DOUBLE(RUNNING))):
                        self._copy_job(lane, job, into_lane=False)
                        b.store(IDLE, slot)
                        b.store(b.sub(b.load(busy), INTEGER(1)), busy)
                is_waiting = b.icmp_signed("<", job := b.load(following), self.count)
                with b.if_then(b.and_(is_waiting, b.icmp_signed("==", b.load(slot), IDLE))):
                    self._copy_job(lane, job, into_lane=True)
                    b.store(job, slot)
                    b.store(b.add(job, INTEGER(1)), following)
                    b.store(b.add(b.load(busy), INTEGER(1)), busy)
            return b.icmp_signed(">", b.load(busy), INTEGER(0))

        with counting(self.b, INTEGER(0), is_work_left):  # each job has its own bound on its steps
            b.call(self.take_step, [self.memory])
        b.ret_void()

    def _copy_job(self, lane: ir.Value, job: ir.Value, into_lane: bool) -> None:
        b = self.b
        with self._each(INTEGER(0), self.width) as column:
            in_table = b.gep(self.jobs, [b.add(b.mul(job, self.width), column)])
            place = b.load(b.gep(self.places, [column]))
            in_lane = self._cell(0, b.add(b.mul(place, INTEGER(self.code.lanes)), lane))
            source, target = (in_table, in_lane) if into_lane else (in_lane, in_table)
            b.store(b.load(source), target)

    def _write_outputs(self, lane: ir.Value, job: ir.Value) -> None:
        b, step, species = self.b, self.step, len(self.step.y)
        rows = step.rows["start"], step.rows["since"], *step.dense[:2]
        start, since, began, inverse_h = (b.load(self._cell(row, lane)) for row in rows)
        first = b.load(cursor := b.gep(self.cursors, [job]))

        def elapsed(index: ir.Value) -> ir.Value:
            return b.fsub(b.load(b.gep(self.times, [index])), start)

        def is_passed(index: ir.Value) -> ir.Value:
            return b.fcmp_ordered("<=", elapsed(index), since)

        with b.if_then(is_passed(first)):
            for low in range(0, species, BLOCK):
                block = range(low, min(low + BLOCK, species))
                cubic = [
                    self._vector(
                        [
                            b.load(self._cell(step.dense[2 + power * species + i], lane))
                            for i in block
                        ]
                    )
                    for power in range(4)
                ]
                with counting(self.b, first, is_passed) as index:
                    x = self._vector(
                        [b.fmul(b.fsub(elapsed(index), began), inverse_h)] * len(block)
                    )
                    y = cubic[-1]
                    for coefficient in cubic[-2::-1]:
                        y = b.fadd(b.fmul(y, x, flags=FLAGS), coefficient, flags=FLAGS)
                    kind = ir.VectorType(self.output, len(block))
                    row = b.mul(b.add(b.mul(job, self.row_length), index), INTEGER(species))
                    place = b.bitcast(
                        b.gep(self.outputs, [b.add(row, INTEGER(low))]), kind.as_pointer()
                    )
                    b.store(b.fptrunc(y, kind), place, align=4)
            b.store(index, cursor)

    def _cell(self, row: int, lane: ir.Value) -> ir.Value:
        """A lane is known by its place in `memory` in a first row."""
        return self.b.gep(self.memory, [self.b.add(INTEGER(row * self.code.lanes), lane)])

    def _vector(self, numbers: list[ir.Value]) -> ir.Value:
        vector = ir.VectorType(DOUBLE, len(numbers))(ir.Undefined)
        for position, number in enumerate(numbers):
            vector = self.b.insert_element(vector, number, INTEGER(position))
        return vector

    @contextmanager
    def _each(self, first: ir.Value, stop: ir.Value) -> Iterator[ir.Value]:
        with counting(self.b, first, lambda index: self.b.icmp_signed("<", index, stop)) as index:
            yield index
