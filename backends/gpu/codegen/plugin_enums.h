// plugin.h passes types, opcodes and kinds of kernels as plain integers. The generator reads them as the library's
// enums, so that it shares their tables, and so that the compiler checks its switches for missing cases. Those tables
// are all in headers, which matters because a GPU module does not link the library.
#pragma once

#include "lazuli/device/kernel/kernel.h"
#include "lazuli/device/kernel/opcode.h"
#include "lazuli/device/plugin.h"
#include "lazuli/device/tensor/dtype.h"

namespace lazuli::gpu {

inline DType dtype_of(const lz_view& view) { return static_cast<DType>(view.dtype); }
inline DType dtype_of(const lz_instruction& instruction) { return static_cast<DType>(instruction.dtype); }
inline Opcode opcode_of(const lz_instruction& instruction) { return static_cast<Opcode>(instruction.opcode); }
inline KernelKind kind_of(const lz_kernel& kernel) { return static_cast<KernelKind>(kernel.kind); }

}  // namespace lazuli::gpu
