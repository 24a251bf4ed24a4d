"""Compiles, with no GPU, each kernel that the Triton backend launches for one cell type.

Usage: python -m tests.helpers.triton_compilation CELL... It prints the results as JSON. It needs a
process of its own, because the tests import Triton with its interpreter enabled.
"""

import json
import sys
from functools import partial

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from readers.kernels.rnn.cell_type import CellType
from readers.kernels.rnn.function import AttentionMemory, fused_rnn_scan

CAPABILITIES = 80, 90
HIDDEN_SIZE = 100
GATE_COUNTS = {CellType.GRU: 3, CellType.LSTM: 4, CellType.MATCH_LSTM: 5}


def compile_kernel(kernel, arguments, options, capability):
    constants = {
        parameter.name: arguments[parameter.name]
        for parameter in kernel.params
        if parameter.is_constexpr or arguments[parameter.name] is None
    }
    signature = {
        name: "constexpr" if name in constants else mangle_type(arguments[name])
        for name in kernel.arg_names
    }
    aligned_pointers = {
        (index,): [["tt.divisibility", 16]]
        for index, name in enumerate(kernel.arg_names)
        if signature[name].startswith("*")
    }
    source = ASTSource(kernel, signature, constants, aligned_pointers)
    return triton.compile(source, GPUTarget("cuda", capability, 32), options)


def compile_cell(cell):
    """Runs a forward and a backward pass on the meta device, compiling in place of launching."""
    results = []

    def compile_launch(kernel, *, grid, warmup, num_warps, num_stages, **arguments):
        tensors = [value for value in arguments.values() if torch.is_tensor(value)]
        assert all(tensor.is_meta and tensor.is_contiguous() for tensor in tensors)
        options = {"num_warps": num_warps, "num_stages": num_stages}
        for capability in CAPABILITIES:
            binary = compile_kernel(kernel, arguments, options, capability).asm["cubin"]
            results.append([cell.name, kernel.__name__, capability, len(binary)])

    JITFunction.run = compile_launch
    create = partial(torch.empty, device="meta", requires_grad=True)
    gate_size = GATE_COUNTS[cell] * HIDDEN_SIZE
    lengths = torch.tensor([5, 3])
    memory = None
    if cell == CellType.MATCH_LSTM:
        memory = AttentionMemory(
            lengths=lengths,
            keys=create(2, 2, 7, HIDDEN_SIZE),
            values=create(2, 2, 7, 4 * HIDDEN_SIZE),
            scorer=create(2, HIDDEN_SIZE),
        )
    gates = create(2, 5, 2, gate_size, dtype=torch.bfloat16)
    weight = create(2, gate_size, HIDDEN_SIZE)
    fused_rnn_scan(cell, gates, lengths, weight, create(2, gate_size), memory).sum().backward()
    return results


if __name__ == "__main__":
    print(json.dumps([row for name in sys.argv[1:] for row in compile_cell(CellType[name])]))
