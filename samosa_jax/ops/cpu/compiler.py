"""From a kernel to machine code, which is kept on disk."""

import functools
import hashlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding

from samosa_jax.ops.cpu.arrays import Array
from samosa_jax.ops.cpu.target import Target, host
from samosa_jax.ops.cpu.tracing import Index, tracing

Signature = Sequence[tuple[tuple[int, ...], str] | None]  # each buffer's shape and dtype

_lock = threading.Lock()


class Traced(NamedTuple):
    """`source` defines `void @task(i64 number, ptr scratch, ptr buffers)`."""

    source: str
    scratch_bytes: int


def trace(kernel: Callable, signature: Signature, target: Target, **options: Any) -> Traced:
    arrays = [each and Array.dense(f"%b{i}", each[1], each[0]) for i, each in enumerate(signature)]
    with tracing(target) as traced:
        kernel(Index("%number"), *arrays, **options)
    pointers = [array.pointer for array in arrays if array]
    parameters = ", ".join(["i64 %number", *(f"ptr noalias {p}" for p in ("%scratch", *pointers))])
    lines = [
        *traced.declarations,
        f'define internal void @kernel({parameters}) noinline nounwind "min-legal-vector-width"="512" {{',
        *traced.entry,
        *traced.body,
        "ret void }",
        "define void @task(i64 %number, ptr %scratch, ptr %buffers) nounwind {",
        *(
            f"{p}.at = getelementptr ptr, ptr %buffers, i64 {i}\n{p} = load ptr, ptr {p}.at"
            for i, p in enumerate(pointers)
        ),
        f"call void @kernel({parameters})",
        "ret void }",
    ]
    return Traced("\n".join(lines), traced.scratch_bytes)


def machine_code(source: str, target: Target) -> bytes:
    machine, module = _machine(target), binding.parse_assembly(source)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    options = binding.create_pipeline_tuning_options(1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def fingerprint(source: str, target: Target) -> str:
    return hashlib.sha256(repr((llvmlite.__version__, target, source)).encode()).hexdigest()[:24]


def load(source: str, target: Target, entry: str) -> int:
    """The address of the function `entry`, valid for the life of the process."""
    with _lock:
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _new_machine(host()))
        engine.add_object_file(binding.ObjectFileRef.from_data(machine_code(source, target)))
        engine.finalize_object()
        engine.detach_later = _engines.append(engine)
        return engine.get_function_address(entry)


_engines = []


def _new_machine(target: Target) -> binding.TargetMachine:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(target.triple)
    return machine.create_target_machine(target.cpu, target.features, opt=2, jit=True)


_machine = functools.cache(_new_machine)
