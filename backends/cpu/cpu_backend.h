// The CPU back end. It compiles nothing at run time: kernels are built out of precompiled SIMD loops. Each folder uses
// only those above it in this list.
//
//     simd/          the loops, compiled once for each instruction set
//     runtime/       Routine, which is a kernel made ready to run, and the threads
//     elementwise/   the vector interpreter, and the map, row, reduce and check routines
//     gemm/          matmuls
//     conv/          convolutions
//     sparse/        SpMM, SDDMM, gather and scatter
//     schedule/      the choice of routines, and the cutting of a plan into tiles and workers' shares
//     tables/        the stages that take a whole batch through a large table
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "lazuli/backends/cpu/instruction_set.h"
#include "lazuli/backends/cpu/runtime/thread_pool.h"
#include "lazuli/device/runtime/backend.h"

namespace lazuli::cpu {

/// The vectorised, threaded back end, by default on the best usable instruction set. 0 threads is the default number.
absl::StatusOr<std::shared_ptr<Backend>> open_backend(int threads, InstructionSet set = usable_instruction_sets()[0]);
std::shared_ptr<Backend> open_backend(std::unique_ptr<ThreadPool> pool, InstructionSet set);

}  // namespace lazuli::cpu
