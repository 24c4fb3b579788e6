"""Sizes, alignments and offsets against the C compiler's."""

import ctypes
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from mpjpy.memory import Pointer, Struct, Union, long, size_t
from mpjpy.memory.presets import ImageDesc, KernelAllocationInfo, LLVMOpInfo1, LLVMOpInfoSymbol1
from system import require

SCALARS = {
    "int8_t": ctypes.c_int8, "uint16_t": ctypes.c_uint16, "int32_t": ctypes.c_int32,
    "uint64_t": ctypes.c_uint64, "float": ctypes.c_float, "double": ctypes.c_double,
    "long double": ctypes.c_longdouble, "_Bool": ctypes.c_bool, "char": ctypes.c_char,
    "size_t": size_t, "long": long, "char*": ctypes.c_char_p, "void*": ctypes.c_void_p,
}  # fmt: skip
PRESETS = {
    "cl_image_desc": ImageDesc,
    "cl_kernel_allocation_info_intel": KernelAllocationInfo,
    "struct LLVMOpInfoSymbol1": LLVMOpInfoSymbol1,
    "struct LLVMOpInfo1": LLVMOpInfo1,
}


def layout(cls):
    return [cls.SIZEOF, cls.ALIGNOF, *map(cls.offsetof, cls.dtype.names)]


def assert_as_compiled(classes, declarations, directory, *flags):
    require(shutil.which("gcc"), "gcc")
    numbers = [
        term
        for name, cls in classes.items()
        for term in [f"sizeof({name})", f"_Alignof({name})"]
        + [f"offsetof({name}, {member})" for member in cls.dtype.names]
    ]
    source = f"#include <stddef.h>\n#include <stdint.h>\n{declarations}\n"
    source += f"size_t numbers[] = {{{', '.join(numbers)}}};"
    library = directory / "layouts.so"
    command = ["gcc", "-shared", "-fPIC", *flags, "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True, timeout=120)
    compiled = iter((ctypes.c_size_t * len(numbers)).in_dll(ctypes.CDLL(library), "numbers"))
    for name, cls in classes.items():
        assert layout(cls) == [next(compiled) for _ in layout(cls)], name
        offsets = [field[1] for field in cls.dtype.fields.values()]
        assert [cls.dtype.itemsize, *offsets] == [cls.SIZEOF, *layout(cls)[2:]]


def test_generated_declarations_are_laid_out_as_gcc_does(tmp_path):
    choose, classes, text = random.Random(1), {}, []
    for number in range(300):
        small = {name: cls for name, cls in classes.items() if cls.SIZEOF < 300}
        base, pack = choose.choice([Struct, Struct, Union]), choose.choice([None] * 4 + [1, 2, 4])
        annotations, body = {}, ""
        for index in range(choose.randint(1, 6)):
            types = small if small and choose.random() < 0.3 else SCALARS
            name, annotation = choose.choice(list(types.items()))
            shape = [choose.randint(1, 3) for _ in range(choose.choice([0, 0, 0, 1, 2]))]
            for extent in reversed(shape):
                annotation = annotation * extent
            annotations[f"m{index}"] = annotation
            body += f"{name} m{index}{''.join(f'[{extent}]' for extent in shape)}; "
        name = f"T{number}"
        classes[name] = type(base)(name, (base,), {"__annotations__": annotations}, pack=pack)
        text += [
            f"#pragma pack({pack or ''})",
            f"typedef {base.__name__.lower()} {{{body}}} {name};",
        ]
    assert_as_compiled(classes, "\n".join(text), tmp_path)


def test_the_llvm_presets_match_the_header(tmp_path):
    # No glob: under qemu, /usr/lib lists the guest's files, though the host's can be opened.
    places = (Path(f"/usr/lib/llvm-{n}/include/llvm-c/DisassemblerTypes.h") for n in range(11, 40))
    headers = [path for path in places if path.exists()]
    require(headers, "llvm-14-dev")
    classes = {name: cls for name, cls in PRESETS.items() if "LLVM" in name}
    assert_as_compiled(classes, f'#include "{headers[0]}"', tmp_path, f"-I{headers[0].parents[1]}")


@pytest.mark.parametrize("name", list(PRESETS)[:2])
def test_the_opencl_presets_match_the_header(name, tmp_path):
    header = Path("/usr/include/CL/cl_ext.h")
    require(header.exists(), "opencl-c-headers")
    text = "#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl_ext.h>\n"
    if name.endswith("intel") and name not in header.read_text():
        # Headers from before the extension: its specification's declaration, in their types.
        text += (
            f"typedef struct {{void* base; size_t size; cl_uint type; cl_int arg_index;}} {name};"
        )
    assert_as_compiled({name: PRESETS[name]}, text, tmp_path)


@pytest.mark.parametrize(
    ("cls", "wide", "narrow"),
    [
        (ImageDesc, "72 8 0 8 16 24 32 40 48 56 60 64 64", "40 4 0 4 8 12 16 20 24 28 32 36 36"),
        (KernelAllocationInfo, "24 8 0 8 16 20", "16 4 0 4 8 12"),
        (LLVMOpInfoSymbol1, "24 8 0 8 16", "20 4 0 8 12"),
        (LLVMOpInfo1, "64 8 0 24 48 56", "56 4 0 20 40 48"),
    ],
)
def test_the_presets_have_the_layouts_measured_on_x86_64_s390x_and_i386(cls, wide, narrow):
    expected = wide if len(Pointer.to_pointers(Pointer()).get_byte_buffer()) == 8 else narrow
    assert layout(cls) == [int(word) for word in expected.split()]
