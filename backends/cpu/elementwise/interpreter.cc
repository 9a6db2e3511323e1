#include "lazuli/backends/cpu/elementwise/interpreter.h"

#include <algorithm>

#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

using Kind = VectorInstruction::Kind;

/// Rows that are shorter than this are joined. See ChunkAxes::joins_rows.
constexpr int64_t kMinRowOfLoop = 32;
/// A chunk that is only this wide has enough rows to use whole cache lines of a transposed view.
constexpr int64_t kTransposedColumns = kChunkElements / (2 * kMaxLanes);

/// Rough costs of an instruction, for one vector.
constexpr double kCyclesOfSlowFunction = 12;
constexpr double kCyclesOfOtherInstruction = 2;
/// In a row kernel these come on top, for each row.
constexpr double kCyclesToStartRow = 8;
constexpr double kCyclesToFinishReduction = 40;

/// For each instruction, where its result is.
Source* results_of(const Call& call) { return reinterpret_cast<Source*>(call.scratch); }

/// The part of `chunk` that has one point for each distinct value of an instruction.
Rectangle distinct_points(Varies varies, Rectangle chunk) {
  if (varies != Varies::kByElement) chunk.columns = 1;
  return chunk;
}

/// The row stride of a result that does not vary along a row. A register holds its values side by side.
int64_t stride_of_row_values(Varies varies) { return varies == Varies::kByRow ? 1 : 0; }

bool is_streamed(const Call& call, const Block& output) { return call.streams_output && output.contiguous(); }

/// Only a row kernel has chunks that are wider than a register, and takes them in pieces of kChunkElements. This is the
/// column where the last piece begins. A remainder that would not fill a vector belongs to the piece before it.
int64_t start_of_last_piece(int64_t columns) {
  return std::max<int64_t>(columns - kMaxLanes, 0) / kChunkElements * kChunkElements;
}

}  // namespace

VectorInterpreter::VectorInterpreter(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis,
                                     int matmul_value)
    : simd_(simd),
      strides_(kernel),
      axes_{row_axis, column_axis, typical_extent(kernel, column_axis) < kMinRowOfLoop},
      code_(translate(kernel, simd, axes_, matmul_value)),
      registers_offset_(round_up(std::ssize(code_.instructions) * int64_t{sizeof(Source)}, kAlignment)) {
  const bool is_row_kernel = kernel.kind == KernelKind::kRow;
  for (const VectorInstruction& instruction : code_.instructions) {
    if (is_row_kernel) {
      const double cycles_per_row = instruction.kind == Kind::kReduceRow ? kCyclesToFinishReduction : kCyclesToStartRow;
      cycles_per_point_ += cycles_per_row / static_cast<double>(std::max(kernel.extents.back(), kMinRowOfLoop));
    }
    if (instruction.varies != Varies::kByElement) continue;
    const bool is_slow = is_slow_function(instruction.operation.opcode);
    const double cycles = is_slow ? kCyclesOfSlowFunction : kCyclesOfOtherInstruction;
    cycles_per_point_ += cycles / static_cast<double>(simd.lanes);

    if (instruction.kind != Kind::kLoad && instruction.kind != Kind::kStore) continue;
    const int64_t row_stride = strides_(instruction.view, row_axis);
    const bool is_transposed = row_stride == 1 && strides_(instruction.view, column_axis) > 1;
    if (is_transposed) chunk_columns_ = kTransposedColumns;

    // The first dense input and the first dense output are prefetched.
    if (is_row_kernel && !is_narrow(instruction.stored_as) && row_stride == kernel.extents.back()) {
      int& prefetched = instruction.kind == Kind::kLoad ? prefetched_input_ : prefetched_output_;
      if (prefetched == kNoValue) prefetched = instruction.view;
    }
  }

  // A row reduction needs whole rows.
  if (is_row_kernel) chunk_columns_ = kernel.extents.back();
}

int64_t VectorInterpreter::scratch_bytes() const {
  return registers_offset_ + code_.register_floats * int64_t{sizeof(float)};
}

bool VectorInterpreter::is_one_loop() const {
  const auto fills_register = [](const VectorInstruction& instruction) {
    return instruction.varies == Varies::kByElement && instruction.kind != Kind::kLoad &&
           instruction.kind != Kind::kStore;
  };
  return std::ranges::count_if(code_.instructions, fills_register) == 1;
}

void VectorInterpreter::run_area(const Call& call, const Rectangle& area) const {
  if (area.elements() == 0) return;
  begin_plane(call);

  const int64_t max_rows = area.rows == 1 ? 1 : chunk_rows(area.columns);
  for (int64_t row = 0; row < area.rows; row += max_rows) {
    for (int64_t column = 0; column < area.columns; column += chunk_columns_) {
      Rectangle chunk = {.row = area.row + row,
                         .column = area.column + column,
                         .rows = std::min(max_rows, area.rows - row),
                         .columns = std::min(chunk_columns_, area.columns - column),
                         .matmul_result = area.matmul_result,
                         .matmul_row_stride = area.matmul_row_stride};
      if (area.matmul_result != nullptr) chunk.matmul_result += row * area.matmul_row_stride + column;
      run_chunk(call, chunk);
    }
  }

  if (call.streams_output) simd_.finish_streams();
}

void VectorInterpreter::begin_plane(const Call& call) const {
  run_instructions(call, {.rows = 1, .columns = 1}, code_.invariants);
}

Source VectorInterpreter::run_chunk(const Call& call, const Rectangle& chunk) const {
  const int64_t last_start = start_of_last_piece(chunk.columns);
  for (const BytecodePass& pass : code_.passes) {
    if (!pass.by_row.empty()) run_instructions(call, chunk, pass.by_row);

    Rectangle piece = chunk;
    for (int64_t start = 0; start <= last_start; start += kChunkElements) {
      piece.column = chunk.column + start;
      piece.columns = start == last_start ? chunk.columns - last_start : kChunkElements;
      run_instructions(call, piece, pass.by_element);
    }
  }
  return code_.result == kNoValue ? Source() : results_of(call)[code_.result];
}

bool VectorInterpreter::is_usable_in_place(const Block& block) const {
  if (axes_.joins_rows) return block.contiguous() && block.rows * block.columns >= simd_.lanes;
  return block.column_stride == 1 && block.columns >= simd_.lanes;
}

// Row reductions and reloads occur only in row kernels, whose chunks begin at column 0. So for them `chunk.column` is
// the place of the current piece within its row.
void VectorInterpreter::run_instructions(const Call& call, const Rectangle& chunk, std::span<const int> indices) const {
  Source* const results = results_of(call);
  auto* const registers = reinterpret_cast<float*>(call.scratch + registers_offset_);

  for (const int index : indices) {
    const VectorInstruction& instruction = code_.instructions[index];
    const auto source = [&](int which) { return results[instruction.sources[which]]; };
    float* const target = registers + instruction.register_offset + (instruction.is_reloaded ? chunk.column : 0);
    Source& result = results[index];

    switch (instruction.kind) {
      case Kind::kCompute:
        result = compute(call, instruction, chunk, target);
        break;
      case Kind::kLoad:
        result = is_narrow(instruction.stored_as)
                     ? load_narrow(call, instruction, distinct_points(instruction.varies, chunk), target)
                     : load(block_of(call, instruction.view, distinct_points(instruction.varies, chunk)), instruction,
                            target);
        break;
      case Kind::kMatmulResult:
        result =
            load({chunk.matmul_result, chunk.matmul_row_stride, 1, chunk.rows, chunk.columns}, instruction, target);
        break;
      case Kind::kPositions:
        result = load_positions(call, instruction, distinct_points(instruction.varies, chunk), target);
        break;
      case Kind::kConstant:
        std::fill_n(target, kMaxLanes, instruction.constant);
        result = {target, 0};
        break;
      case Kind::kBatchSize:
        std::fill_n(target, kMaxLanes, static_cast<float>(call.batch));
        result = {target, 0};
        break;
      case Kind::kReduceRow:
        simd_.reduce_rows(instruction.operation.opcode, target, source(0), chunk.rows, chunk.columns,
                          /*resume=*/chunk.column > 0);
        result = {target, 1};
        break;
      case Kind::kSelectColumn:
        select_column(target, source(0), chunk.rows, chunk.column, chunk.columns, source(1));
        result = {target, 1};
        break;
      case Kind::kBroadcast:
        result = {target, register_row_stride(chunk.columns)};
        simd_.broadcast_rows(target, result.row_stride, source(0), chunk.rows, chunk.columns);
        break;
      case Kind::kReload:
        // The earlier pass has left its result pointing at the last piece of the row.
        result = source(0);
        result.data += chunk.column - start_of_last_piece(chunk_columns_);
        break;
      case Kind::kStore:
        is_narrow(instruction.stored_as)
            ? store_narrow(call, instruction, distinct_points(instruction.varies, chunk), source(0))
            : store(call, instruction, chunk, source(0));
        break;
    }
  }
}

Source VectorInterpreter::compute(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk,
                                  float* target) const {
  const Source* const results = results_of(call);
  const bool by_element = instruction.varies == Varies::kByElement;
  const int64_t columns = by_element ? chunk.columns : 1;

  // The result goes to the register, or straight to the output if that can take it.
  LoopArguments loop;  // Not initialised, since clearing it would take as long as a short loop does.
  loop.out = target;
  loop.out_row_stride = by_element ? register_row_stride(columns) : stride_of_row_values(instruction.varies);
  if (instruction.view != kNoValue && !call.cursors[instruction.view].accumulate) {
    const Block output = block_of(call, instruction.view, chunk);
    if (is_usable_in_place(output) && !is_streamed(call, output)) {
      loop.out = output.data;
      loop.out_row_stride = output.row_stride;
    }
  }

  // The chunk is one long row if no operand has gaps, and each repeated source is the same for all rows.
  bool is_one_row = loop.out_row_stride == columns;
  for (int i = 0; i < kMaxLoopSources && instruction.sources[i] != kNoValue; ++i) {
    const Source& source = results[instruction.sources[i]];
    loop.sources[i] = source;
    is_one_row &= source.row_stride == (instruction.operation.repeats(i) ? 0 : columns);
  }
  loop.rows = is_one_row ? 1 : chunk.rows;
  loop.columns = std::max(is_one_row ? chunk.rows * columns : columns, simd_.lanes);

  if (is_slow_function(instruction.operation.opcode)) {
    loop.prefetched = {target, target};  // In the cache already, for when there is nothing better to prefetch.
    if (prefetched_input_ != kNoValue) {
      const Rectangle next_chunk = {.row = chunk.row + chunk.rows, .column = chunk.column};
      loop.prefetched[0] = block_of(call, prefetched_input_, next_chunk).data;
    }
    if (prefetched_output_ != kNoValue && !call.streams_output) {
      loop.prefetched[1] = block_of(call, prefetched_output_, chunk).data;
    }
  }

  instruction.loop(loop);
  for (const RowFixup& fixup : instruction.fixups) {
    const Block result = {loop.out, loop.out_row_stride, 1, chunk.rows, columns};
    apply_fixup(fixup.kind, result, chunk.column, results[fixup.selector], results[fixup.value]);
  }
  return {loop.out, loop.out_row_stride};
}

Source VectorInterpreter::load(const Block& block, const VectorInstruction& instruction, float* target) const {
  if (instruction.varies != Varies::kByElement) {
    for (int64_t row = 0; row < block.rows; ++row) target[row] = block.data[row * block.row_stride];
    return {target, stride_of_row_values(instruction.varies)};
  }
  if (is_usable_in_place(block) && !instruction.must_copy) return {block.data, block.row_stride};

  const int64_t target_row_stride = register_row_stride(block.columns);
  read_block(simd_, block, target, target_row_stride);
  return {target, target_row_stride};
}

template <typename Visit>
void VectorInterpreter::for_each_narrow_row(const Call& call, const VectorInstruction& instruction,
                                            const Rectangle& chunk, int64_t lanes_row_stride,
                                            const Visit& visit) const {
  const int64_t row_stride = strides_(instruction.view, axes_.row);
  const int64_t column_stride = strides_(instruction.view, axes_.column);
  const auto start_of = [&](int64_t row) {
    return call.cursors[instruction.view].bytes(instruction.stored_as,
                                                (chunk.row + row) * row_stride + chunk.column * column_stride);
  };

  // A single column, or rows without gaps, are taken as one row.
  if (lanes_row_stride == 1 && chunk.columns == 1) return visit(start_of(0), row_stride, 0, chunk.rows);
  if (lanes_row_stride == chunk.columns && row_stride == chunk.columns * column_stride)
    return visit(start_of(0), column_stride, 0, chunk.elements());
  for (int64_t row = 0; row < chunk.rows; ++row)
    visit(start_of(row), column_stride, row * lanes_row_stride, chunk.columns);
}

Source VectorInterpreter::load_narrow(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk,
                                      float* target) const {
  const bool by_element = instruction.varies == Varies::kByElement;
  const int64_t row_stride = by_element ? register_row_stride(chunk.columns) : stride_of_row_values(instruction.varies);
  const auto widen = simd_.narrow[static_cast<size_t>(instruction.stored_as)].widen;
  for_each_narrow_row(
      call, instruction, chunk, row_stride,
      [&](const void* row, int64_t stride, int64_t lane, int64_t count) { widen(target + lane, row, stride, count); });
  return {target, row_stride};
}

void VectorInterpreter::store_narrow(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk,
                                     Source values) const {
  const auto narrow = simd_.narrow[static_cast<size_t>(instruction.stored_as)].narrow;
  for_each_narrow_row(
      call, instruction, chunk, values.row_stride,
      [&](void* row, int64_t stride, int64_t lane, int64_t count) { narrow(row, stride, values.data + lane, count); });
}

Source VectorInterpreter::load_positions(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk,
                                         float* target) const {
  const int64_t row_stride = strides_(instruction.view, axes_.row);
  const int64_t column_stride = strides_(instruction.view, axes_.column);
  const int64_t first = call.cursors[instruction.view].offset + chunk.row * row_stride + chunk.column * column_stride;
  if (instruction.varies != Varies::kByElement) {
    simd_.iota(target, static_cast<int32_t>(first), static_cast<int32_t>(row_stride), chunk.rows);
    return {target, stride_of_row_values(instruction.varies)};
  }

  const int64_t target_row_stride = register_row_stride(chunk.columns);
  for (int64_t row = 0; row < chunk.rows; ++row) {
    simd_.iota(target + row * target_row_stride, static_cast<int32_t>(first + row * row_stride),
               static_cast<int32_t>(column_stride), chunk.columns);
  }
  return {target, target_row_stride};
}

void VectorInterpreter::store(const Call& call, const VectorInstruction& instruction, const Rectangle& chunk,
                              Source values) const {
  const Block output = block_of(call, instruction.view, distinct_points(instruction.varies, chunk));
  if (call.cursors[instruction.view].accumulate) {
    combine_block(simd_, Opcode::kAdd, output, values);
  } else if (is_streamed(call, output) && (output.rows == 1 || values.row_stride == output.columns)) {
    simd_.stream(output.data, values.data, output.rows * output.columns);
  } else if (values.data != output.data) {  // Otherwise the loop has written them there itself.
    write_block(simd_, output, values);
  }
}

}  // namespace lazuli::cpu
