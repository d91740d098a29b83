"""The function that XLA calls, which runs a kernel's tasks on its thread pool.

The calling thread works too, and waits only for tasks that have begun, so a busy pool cannot
deadlock it. A helper may therefore start after the call has returned: the job lives on the heap,
and its last user frees it.
"""

from samosa_jax.ops.cpu import abi
from samosa_jax.ops.cpu.tracing import (
    Index,
    Int,
    do,
    emit,
    loop,
    where,
    on_stack,
    tracing,
    when,
    fresh,
)
from samosa_jax.ops.cpu.target import host

_USERS, _THREADS, _STARTED, _DONE, _SCRATCH, _BUFFERS = range(6)  # a job's words; then the claims

_LIBC = """
declare i64 @calloc(i64, i64)
declare void @free(i64)
declare i32 @sched_yield()
"""


def source(inputs: int, outputs: int, tasks: int, threads: int, scratch_bytes: int) -> str:
    """Defines `@handler`, whose last result is the threads' scratch memory."""
    claims = _BUFFERS + inputs + outputs

    def work(job: Index) -> None:
        """Each thread starts at its own share, which keeps images in one core's cache."""
        thread = _atomic("add", job, _STARTED, 1)
        scratch = _pointer(_word(job, _SCRATCH) + thread * scratch_bytes)
        for step in loop(tasks):
            task = (thread * tasks // _word(job, _THREADS) + step) % tasks
            with when(_atomic("xchg", job, claims + task, 1).equals(0)):
                do(
                    f"call void @task(i64 {task}, ptr {scratch}, ptr {_pointer(job + 8 * _BUFFERS)})"
                )
                _atomic("add", job, _DONE, 1)

    def release(job: Index) -> None:
        with when(_atomic("sub", job, _USERS, 1).equals(1)):
            do(f"call void @free(i64 {job})")

    def helper(job: Index) -> None:
        do(f"call i64 @work(i64 {job})")
        release(job)

    def handler(frame: Index) -> None:
        extension = _word(frame, abi.EXTENSION)
        with when(extension >= 1):  # XLA asks for the version
            major, minor = abi.version() or (0, 0)
            _store(_word(extension, abi.METADATA), abi.VERSION, major | minor << 32)
            do(f"ret i64 0\n{fresh()}:")
        job = Index(emit(f"call i64 @calloc(i64 {claims + tasks}, i64 8)"))
        places = [(abi.ARGUMENTS, i) for i in range(inputs)] + [
            (abi.RESULTS, i) for i in range(outputs)
        ]
        for index, place in enumerate(places):
            _store(job, _BUFFERS + index, _word(frame, *place, abi.DATA))
        _store(job, _SCRATCH, _word(frame, abi.RESULTS, outputs, abi.DATA))

        api, context = _word(frame, abi.API), _word(frame, abi.CONTEXT)
        count: Int = 1
        if threads > 1:
            pool = _structure(1)
            error = _call(api, abi.NUM_THREADS, context, pool)
            with when(error >= 1):  # there is no pool
                _call(api, abi.ERROR_DESTROY, error)
            count = where(_word(pool, 0) < threads, _word(pool, 0), threads)
        _store(job, _USERS, count)
        _store(job, _THREADS, count)
        for _ in loop(count - 1):
            _call(api, abi.SCHEDULE, context, Index("ptrtoint (ptr @helper to i64)"), job)
        do(f"call i64 @work(i64 {job})")
        wait = fresh()
        do(f"br label %{wait}\n{wait}:")
        done = Index(emit(f"load atomic i64, ptr {_pointer(job + 8 * _DONE)} acquire, align 8"))
        with when(done < tasks):
            do(f"call i32 @sched_yield()\nbr label %{wait}\n{fresh()}:")
        release(job)

    lines = [_LIBC]
    for function in (work, helper, handler):
        with tracing(host()) as traced:
            function(Index("%argument"))
        header = f"define i64 @{function.__name__}(i64 %argument) nounwind {{"
        lines += [header, *traced.entry, *traced.body, "ret i64 0 }"]
    return "\n".join(lines)


def _pointer(address: Int) -> str:
    return emit(f"inttoptr i64 {address} to ptr")


def _word(address: Index, *path: int) -> Index:
    """Follows pointers, each at an offset in words."""
    for offset in path:
        address = Index(emit(f"load i64, ptr {_pointer(address + 8 * offset)}"))
    return address


def _store(address: Index, offset: int, value: Int) -> None:
    do(f"store i64 {value}, ptr {_pointer(address + 8 * offset)}")


def _atomic(operation: str, address: Index, offset: Int, value: int) -> Index:
    """The word's old value."""
    place = _pointer(address + 8 * offset)
    return Index(emit(f"atomicrmw {operation} ptr {place}, i64 {value} acq_rel"))


def _structure(*words: Int) -> Index:
    address = Index(emit(f"ptrtoint ptr {on_stack(f'[{len(words)} x i64]')} to i64"))
    for offset, word in enumerate(words):
        _store(address, offset, word)
    return address


def _call(api: Index, function: int, *fields: Int) -> Index:
    """One of XLA's functions. Its argument starts with its own size and no extensions."""
    argument = _structure(8 * (2 + len(fields)), 0, *fields)
    return Index(emit(f"call i64 {_pointer(_word(api, function))}(i64 {argument})"))
