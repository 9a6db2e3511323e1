// The vector interpreter, which is how the CPU runs a fused formula without compiling anything at run time.
//
// It cuts a plane of the kernel's domain into chunks, and takes one chunk at a time through the bytecode of bytecode.h.
// Each instruction is a precompiled SIMD loop over the whole chunk. So the cost of dispatching it is shared by some two
// thousand elements, and intermediate values never leave the first-level cache.
#pragma once

#include <algorithm>

#include "lazuli/backends/cpu/elementwise/bytecode.h"
#include "lazuli/backends/cpu/runtime/blocks.h"
#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// A rectangle of the plane that two axes span. Its first row and column are counted from where the cursors stand.
struct Rectangle {
  int64_t row = 0;
  int64_t column = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  /// In an epilogue, this rectangle of the matmul's result.
  float* matmul_result = nullptr;
  int64_t matmul_row_stride = 0;

  int64_t elements() const { return rows * columns; }
};

/// It is immutable. What changes during a run is in the scratch memory of the Call, so workers can share it.
class VectorInterpreter {
 public:
  /// In an epilogue, `matmul_value` is the value of the formula that Rectangle::matmul_result holds.
  VectorInterpreter(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis,
                    int matmul_value = kNoValue);

  /// It uses this much at the start of Call::scratch.
  int64_t scratch_bytes() const;
  double cycles_per_point() const { return cycles_per_point_; }
  /// Whether a single loop computes the whole formula, so that no chunk passes through a register.
  bool is_one_loop() const;

  /// The most columns of a chunk, and its most rows in a plane that is `columns` wide.
  int64_t chunk_columns() const { return chunk_columns_; }
  int64_t chunk_rows(int64_t columns) const {
    return std::max<int64_t>(1, kChunkElements / register_row_stride(std::min(columns, chunk_columns_)));
  }

  /// Computes and stores a rectangle of any size, chunk by chunk.
  void run_area(const Call& call, const Rectangle& area) const;

  /// The two halves of run_area, for a routine that chooses its own order of chunks. begin_plane computes what is the
  /// same all over the plane, and has to come again whenever the cursors have moved. run_chunk computes and stores one
  /// chunk. For a reduce kernel it stores nothing, and returns the terms, which last until the next call.
  void begin_plane(const Call& call) const;
  Source run_chunk(const Call& call, const Rectangle& chunk) const;

  /// Where `rectangle` lies in the memory of a view.
  Block block_of(const Call& call, int view, const Rectangle& rectangle) const {
    const int64_t row_stride = strides_(view, axes_.row);
    const int64_t column_stride = strides_(view, axes_.column);
    float* const start = call.cursors[view].floats() + rectangle.row * row_stride + rectangle.column * column_stride;
    return {start, row_stride, column_stride, rectangle.rows, rectangle.columns};
  }

 private:
  /// Unless rows are joined, each takes at least a vector in a register, since no loop is shorter than that.
  int64_t register_row_stride(int64_t columns) const {
    return axes_.joins_rows ? columns : std::max(columns, simd_.lanes);
  }
  /// Whether a loop can read or write the block where it lies, without a copy in a register.
  bool is_usable_in_place(const Block& block) const;

  void run_instructions(const Call& call, const Rectangle& chunk, std::span<const int> indices) const;

  /// These run one instruction, whose register is `target`. They return where its result is, which may be in a tensor.
  Source compute(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk, float* target) const;
  Source load(const Block& block, const VectorInstruction& instruction, float* target) const;
  Source load_positions(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk,
                        float* target) const;
  void store(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk, Source values) const;
  /// The same for a view of a narrow type, which is converted to or from the register.
  Source load_narrow(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk,
                     float* target) const;
  void store_narrow(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk,
                    Source values) const;
  /// Calls visit(elements, their stride, first lane, count) for each row of such a view.
  template <typename Visit>
  void for_each_narrow_row(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk,
                           int64_t lanes_row_stride, const Visit& visit) const;

  const Primitives& simd_;
  Strides strides_;
  ChunkAxes axes_;
  int64_t chunk_columns_ = kChunkElements;
  Bytecode code_;
  /// Scratch memory starts with a Source for each instruction, which says where its result is. The registers follow.
  int64_t registers_offset_;
  /// A row kernel reads its input in one short burst, computes, and writes in another. To spread that traffic out, the
  /// loop of a slow function prefetches this input's next chunk, and this output's current one.
  int prefetched_input_ = kNoValue;
  int prefetched_output_ = kNoValue;
  double cycles_per_point_ = 0;
};

}  // namespace lazuli::cpu
