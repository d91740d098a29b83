"""The layout of XLA's foreign function interface, checked against the header that jaxlib ships."""

import functools
import re
from pathlib import Path

import jax

# The leading fields of each structure that the dispatcher touches. "_" may be named anything.
_FIELDS = {
    "CallFrame": "api ctx stage args rets",
    "Args": "size types args",
    "Rets": "size types rets",
    "Buffer": "dtype data",
    "Metadata_Extension": "extension_base metadata",
    "Metadata": "api_version",
    "Error_Destroy_Args": "error",
    "Api_Version": "major_version minor_version",
    "Api": "api_version internal_api _ _ Error_Destroy"
    + " _" * 8
    + " ThreadPool_Schedule ThreadPool_NumThreads",
    "ThreadPool_Schedule_Args": "ctx task data",
    "ThreadPool_NumThreads_Args": "ctx num_threads",
}

# The same in 8-byte words. Each structure starts with its size and its extensions.
EXTENSION, API, CONTEXT, ARGUMENTS, RESULTS = 1, 2, 3, 9, 14  # of the call frame
DATA = 3  # of a buffer
TYPE, METADATA = 1, 3  # of an extension
METADATA_TYPE = 1  # of the extension by which XLA asks for the version
VERSION = 3  # of its metadata
ERROR_DESTROY, SCHEDULE, NUM_THREADS = 8, 17, 18  # of the API


@functools.cache
def version() -> tuple[int, int] | None:
    """The interface's major and minor version, or None if its layout is not the one above."""
    path = Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h"
    return version_in(path.read_text("utf-8")) if path.exists() else None


def version_in(header: str) -> tuple[int, int] | None:
    header = re.sub(r"//.*", "", header)
    bodies = dict(re.findall(r"struct XLA_FFI_(\w+) \{(.*?)\}", header, re.S))
    for structure, fields in _FIELDS.items():
        found = re.findall(r"(?:XLA_FFI_)?(\w+)\)?;", bodies.get(structure, ""))
        found = [name for name in found if name not in ("struct_size", "extension_start")]
        if not re.match(re.sub(r"\b_\b", r"\\w+", fields) + r"\b", " ".join(found)):
            return None
    numbers = dict(re.findall(r"#define XLA_FFI_API_(MAJOR|MINOR) (\d+)", header))
    return (0, int(numbers["MINOR"])) if numbers.get("MAJOR") == "0" else None
