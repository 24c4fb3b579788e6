"""LLVM's disassembler reads an `LLVMOpInfo1` that a Python callback has filled."""

import ctypes
import ctypes.util
from ctypes import c_char_p, c_int, c_size_t, c_uint64, c_void_p

import pytest

from mpjpy.memory import MemoryStack, Pointer
from mpjpy.memory.presets import LLVMOpInfo1, LLVMOpInfoSymbol1
from system import require

# Release 15 gave the callback another parameter.
OpInfoCallback = ctypes.CFUNCTYPE(c_int, c_void_p, c_uint64, c_uint64, c_uint64, c_int, c_void_p)
CALL = b"\xe8\x10\x00\x00\x00"


@pytest.fixture(scope="module")
def llvm():
    path = ctypes.util.find_library("LLVM-14")
    require(path, "llvm-14-dev")
    llvm = ctypes.CDLL(path)
    for part in "TargetInfo", "TargetMC", "Disassembler":
        getattr(llvm, f"LLVMInitializeX86{part}")()
    llvm.LLVMCreateDisasm.argtypes = [c_char_p, c_void_p, c_int, OpInfoCallback, c_void_p]
    llvm.LLVMCreateDisasm.restype = c_void_p
    llvm.LLVMDisasmInstruction.argtypes = [c_void_p] * 2 + [c_uint64] * 2 + [c_void_p, c_size_t]
    llvm.LLVMDisasmInstruction.restype = c_size_t
    return llvm


@pytest.mark.parametrize(
    ("subtracted", "value", "operand"), [(None, 0, "smooth"), ("base", 8, "(smooth-base)+8")]
)
def test_the_symbols_appear_in_the_text(llvm, subtracted, value, operand):
    @OpInfoCallback
    def describe(context, pc, offset, size, tag_type, tag):
        info = LLVMOpInfo1.from_address(tag)
        info.AddSymbol.Present, info.AddSymbol.Name = 1, "smooth"
        info.SubtractSymbol = LLVMOpInfoSymbol1(Present=int(bool(subtracted)), Name=subtracted)
        info.Value = value
        return 1

    handle = llvm.LLVMCreateDisasm(b"x86_64-unknown-linux-gnu", Pointer(), 1, describe, Pointer())
    with (
        Pointer.from_address(handle, deallocator=llvm.LLVMDisasmDispose) as context,
        MemoryStack.current().frame() as stack,
    ):
        text = stack.calloc(80)
        assert llvm.LLVMDisasmInstruction(context, Pointer.to(CALL), 5, 0, text, len(text)) == 5
        assert bytes(text.get_byte_buffer()).rstrip(b"\0").decode().split() == ["callq", operand]
