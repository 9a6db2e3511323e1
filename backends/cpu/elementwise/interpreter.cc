#include "lazuli/backends/cpu/elementwise/interpreter.h"

#include <algorithm>

#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

using Kind = VectorInstruction::Kind;

constexpr int64_t kShortestLoop = 32;
/// A strip that is this wide has enough rows to use whole cache lines of a transposed view.
constexpr int64_t kTransposedColumns = kStripElements / (2 * kMaxLanes);

Source* results_of(const Call& call) { return reinterpret_cast<Source*>(call.scratch); }

/// The part of `strip` that has one point for each value of a step.
Strip extent_of(Varies varies, Strip strip) {
  if (varies != Varies::kByElement) strip.columns = 1;
  return strip;
}

bool is_streamed(const Call& call, const Block& output) { return call.streams_output && output.contiguous(); }

/// Where the last piece of a row begins. It takes along a remainder that would not fill a vector.
int64_t last_piece_of(int64_t columns) {
  return std::max<int64_t>(columns - kMaxLanes, 0) / kStripElements * kStripElements;
}

}  // namespace

VectorInterpreter::VectorInterpreter(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis,
                                     int product)
    : simd_(simd),
      strides_(kernel),
      axes_{row_axis, column_axis, typical_extent(kernel, column_axis) < kShortestLoop},
      code_(translate(kernel, simd, axes_, product)),
      registers_offset_(round_up(std::ssize(code_.steps) * int64_t{sizeof(Source)}, kAlignment)) {
  for (const VectorInstruction& step : code_.steps) {
    if (step.varies != Varies::kByElement) continue;
    cycles_per_point_ += (is_function(step.operation.opcode) ? 12.0 : 2.0) / static_cast<double>(simd.lanes);
    if (step.kind != Kind::kLoad && step.kind != Kind::kStore) continue;
    const int64_t row_stride = strides_(step.view, row_axis);
    if (row_stride == 1 && strides_(step.view, column_axis) > 1) strip_columns_ = kTransposedColumns;
    if (kernel.kind != KernelKind::kRow || row_stride != kernel.extents.back()) continue;
    int& fetched = step.kind == Kind::kLoad ? fetched_input_ : fetched_output_;
    if (fetched == kNoValue) fetched = step.view;
  }
  if (kernel.kind == KernelKind::kRow) strip_columns_ = kernel.extents.back();
}

int64_t VectorInterpreter::scratch_bytes() const {
  return registers_offset_ + code_.register_floats * int64_t{sizeof(float)};
}

void VectorInterpreter::begin_plane(const Call& call) const {
  run_steps(call, {.rows = 1, .columns = 1}, code_.constants);
}

Source VectorInterpreter::run_strip(const Call& call, const Strip& strip) const {
  const int64_t last = last_piece_of(strip.columns);
  for (const BytecodePass& pass : code_.passes) {
    if (!pass.by_row.empty()) run_steps(call, strip, pass.by_row);
    Strip piece = strip;
    for (int64_t start = 0; start <= last; start += kStripElements) {
      piece.column = strip.column + start;
      piece.columns = start == last ? strip.columns - last : kStripElements;
      run_steps(call, piece, pass.by_element);
    }
  }
  return code_.result == kNoValue ? Source() : results_of(call)[code_.result];
}

void VectorInterpreter::run_area(const Call& call, const Strip& area) const {
  if (area.elements() == 0) return;
  begin_plane(call);
  const int64_t most_rows = strip_rows(area.columns);
  for (int64_t row = 0; row < area.rows; row += most_rows) {
    for (int64_t column = 0; column < area.columns; column += strip_columns_) {
      Strip strip = {area.row + row,
                     area.column + column,
                     std::min(most_rows, area.rows - row),
                     std::min(strip_columns_, area.columns - column),
                     area.product,
                     area.product_row_stride};
      if (area.product != nullptr) strip.product += row * area.product_row_stride + column;
      run_strip(call, strip);
    }
  }
  if (call.streams_output) simd_.finish_streams();
}

bool VectorInterpreter::is_usable(const Block& block) const {
  if (axes_.joins_rows) return block.contiguous() && block.rows * block.columns >= simd_.lanes;
  return block.column_stride == 1 && block.columns >= simd_.lanes;
}

void VectorInterpreter::run_steps(const Call& call, const Strip& strip, std::span<const int> steps) const {
  Source* const results = results_of(call);
  auto* const registers = reinterpret_cast<float*>(call.scratch + registers_offset_);
  for (const int index : steps) {
    const VectorInstruction& step = code_.steps[index];
    // Only a row kernel recalls or folds, and its strips begin at the first column.
    float* const home = registers + step.home + (step.is_recalled ? strip.column : 0);
    Source& result = results[index];
    switch (step.kind) {
      case Kind::kCompute:
        result = compute(call, step, strip, home);
        break;
      case Kind::kLoad:
        result = load(block_of(call, step.view, extent_of(step.varies, strip)), step, home);
        break;
      case Kind::kProduct:
        result = load({strip.product, strip.product_row_stride, 1, strip.rows, strip.columns}, step, home);
        break;
      case Kind::kPositions:
        result = load_positions(call, step, extent_of(step.varies, strip), home);
        break;
      case Kind::kConstant:
      case Kind::kBatchSize:
        std::fill_n(home, kMaxLanes, step.kind == Kind::kConstant ? step.constant : static_cast<float>(call.batch));
        result = {home, 0};
        break;
      case Kind::kFold:
        simd_.fold_rows(step.operation.opcode, home, results[step.sources[0]], strip.rows, strip.columns,
                        /*resume=*/strip.column > 0);
        result = {home, 1};
        break;
      case Kind::kPick:
        pick(home, results[step.sources[0]], strip.rows, strip.column, strip.columns, results[step.sources[1]]);
        result = {home, 1};
        break;
      case Kind::kSpread:
        result = {home, home_row_stride(strip.columns)};
        simd_.spread(home, result.row_stride, results[step.sources[0]], strip.rows, strip.columns);
        break;
      case Kind::kRecall:
        result = results[step.sources[0]];
        result.data += strip.column - last_piece_of(strip_columns_);
        break;
      case Kind::kStore:
        store(call, step, strip, results[step.sources[0]]);
        break;
    }
  }
}

Source VectorInterpreter::compute(const Call& call, const VectorInstruction& step, const Strip& strip,
                                  float* home) const {
  const bool by_element = step.varies == Varies::kByElement;
  const int64_t columns = by_element ? strip.columns : 1;
  LoopArguments loop;  // Clearing it would take as long as a short loop.
  loop.out = home;
  loop.out_row_stride = by_element ? home_row_stride(columns) : step.varies == Varies::kByRow ? 1 : 0;
  if (step.view != kNoValue && !call.cursors[step.view].accumulate) {
    if (const Block output = block_of(call, step.view, strip); is_usable(output) && !is_streamed(call, output)) {
      loop.out = output.data;
      loop.out_row_stride = output.row_stride;
    }
  }
  bool is_one_row = loop.out_row_stride == columns;
  for (int i = 0; i < 4 && step.sources[i] != kNoValue; ++i) {
    const Source& source = results_of(call)[step.sources[i]];
    loop.sources[i] = source;
    is_one_row &= source.row_stride == ((step.operation.repeated >> i & 1) != 0 ? 0 : columns);
  }
  loop.rows = is_one_row ? 1 : strip.rows;
  loop.columns = std::max(is_one_row ? strip.rows * columns : columns, simd_.lanes);
  if (is_function(step.operation.opcode)) {
    loop.upcoming = {home, home};
    if (fetched_input_ != kNoValue) {
      loop.upcoming[0] = block_of(call, fetched_input_, {strip.row + strip.rows, strip.column}).data;
    }
    if (fetched_output_ != kNoValue && !call.streams_output)
      loop.upcoming[1] = block_of(call, fetched_output_, strip).data;
  }
  step.loop(loop);
  for (const auto [kind, selector, value] : step.touches) {
    touch(kind, {loop.out, loop.out_row_stride, 1, strip.rows, columns}, strip.column, results_of(call)[selector],
          results_of(call)[value]);
  }
  return {loop.out, loop.out_row_stride};
}

Source VectorInterpreter::load(const Block& block, const VectorInstruction& step, float* home) const {
  if (step.varies != Varies::kByElement) {
    for (int64_t row = 0; row < block.rows; ++row) home[row] = block.data[row * block.row_stride];
    return {home, step.varies == Varies::kByRow ? 1 : 0};
  }
  if (is_usable(block) && !step.copies) return {block.data, block.row_stride};
  read_block(simd_, block, home, home_row_stride(block.columns));
  return {home, home_row_stride(block.columns)};
}

Source VectorInterpreter::load_positions(const Call& call, const VectorInstruction& step, const Strip& strip,
                                         float* home) const {
  const int64_t row_stride = strides_(step.view, axes_.row);
  const int64_t column_stride = strides_(step.view, axes_.column);
  const int64_t first = call.cursors[step.view].offset + strip.row * row_stride + strip.column * column_stride;
  if (step.varies != Varies::kByElement) {
    simd_.count_up(home, static_cast<int32_t>(first), static_cast<int32_t>(row_stride), strip.rows);
    return {home, step.varies == Varies::kByRow ? 1 : 0};
  }
  const int64_t home_stride = home_row_stride(strip.columns);
  for (int64_t row = 0; row < strip.rows; ++row) {
    simd_.count_up(home + row * home_stride, static_cast<int32_t>(first + row * row_stride),
                   static_cast<int32_t>(column_stride), strip.columns);
  }
  return {home, home_stride};
}

void VectorInterpreter::store(const Call& call, const VectorInstruction& step, const Strip& strip,
                              Source values) const {
  const Block block = block_of(call, step.view, extent_of(step.varies, strip));
  if (call.cursors[step.view].accumulate) {
    combine_block(simd_, Opcode::kAdd, block, values);
  } else if (is_streamed(call, block) && (block.rows == 1 || values.row_stride == block.columns)) {
    simd_.stream(block.data, values.data, block.rows * block.columns);
  } else if (values.data != block.data) {
    write_block(simd_, block, values);
  }
}

}  // namespace lazuli::cpu
