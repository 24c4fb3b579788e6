"""PyTorch's CPU tensors in reductions: parameters, which DLPack refuses, and autograd's books."""

import sys
from typing import Any

from numpy.typing import NDArray

from mpjpy.memory.meaning import check_meaning
from mpjpy.selections import as_array, as_destination


def is_tensor(value: Any) -> bool:
    """Tell whether it is one on the CPU, without importing torch."""
    tensor: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    return isinstance(value, tensor) and bool(value.is_cpu)


def view_of(tensor: Any, where: str, in_place: bool = False) -> NDArray[Any]:
    """Return an array over the memory of `tensor`."""
    check_meaning(tensor, where, in_place)
    if in_place and not tensor.is_leaf:
        raise ValueError(
            f"{where} is the result of an operation that autograd has recorded, whose gradients "
            "would be wrong after a write; pass `tensor.detach().clone()` or `tensor.item()`"
        )
    door = as_destination if in_place else as_array
    return door(tensor.detach() if tensor.requires_grad else tensor, where)


def viewed(out: Any) -> Any:
    """Return `out` with arrays in place of its tensors. It may be the pair of "minloc"."""
    if type(out) in (list, tuple):
        return type(out)(map(viewed, out))
    return view_of(out, "out", in_place=True) if is_tensor(out) else out


def written(result: Any, out: Any) -> Any:
    """Undo `viewed` in a result. Autograd will now refuse values that it saved before."""
    if type(out) in (list, tuple) and result is not None:
        return type(result)(map(written, result, out))
    if result is None or not is_tensor(out):
        return result
    if not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)
    return out
