#include "lazuli/backends/cpu/strip_machine.h"

#include <algorithm>

#include "lazuli/device/host_memory.h"

namespace lazuli::cpu {
namespace {

using Kind = StripStep::Kind;

/// Repeats the first float to fill a vector.
void fill_vector(float* home, float value) { std::fill_n(home, kMaxLanes, value); }

/// The part of `strip` that has one point for each value of a step.
Strip extent_of(Varies varies, Strip strip) {
  if (varies != Varies::kByElement) strip.columns = 1;
  return strip;
}

}  // namespace

StripMachine::StripMachine(const Kernel& kernel, const Primitives& simd, int row_axis, int column_axis)
    : simd_(simd),
      strides_(kernel),
      row_axis_(row_axis),
      column_axis_(column_axis),
      strip_elements_(std::max(kStripElements, kernel.kind == KernelKind::kRow ? kernel.extents.back() : 0)),
      code_(translate(kernel, simd, row_axis, column_axis, strip_elements_)),
      registers_offset_(round_up(std::ssize(code_.steps) * int64_t{sizeof(Source)}, kAlignment)) {
  for (const Instruction& instruction : kernel.formula) {
    const bool is_function = instruction.opcode >= Opcode::kExp && instruction.opcode <= Opcode::kErf;
    cycles_per_point_ += (is_function ? 16.0 : 2.0) / static_cast<double>(simd.lanes);
  }
}

int64_t StripMachine::scratch_bytes() const {
  return registers_offset_ + code_.register_floats * int64_t{sizeof(float)};
}

Block StripMachine::block_of(const Call& call, int view, const Strip& strip) const {
  const int64_t row_stride = strides_(view, row_axis_);
  const int64_t column_stride = strides_(view, column_axis_);
  return {call.cursors[view].floats() + strip.row * row_stride + strip.column * column_stride, row_stride,
          column_stride, strip.rows, strip.columns};
}

void StripMachine::begin_plane(const Call& call) const {
  run_steps(call, {.rows = 1, .columns = 1}, 0, code_.constant_steps);
}

const float* StripMachine::run_strip(const Call& call, const Strip& strip) const {
  run_steps(call, strip, code_.constant_steps, static_cast<int>(code_.steps.size()));
  return code_.result == kNoValue ? nullptr : reinterpret_cast<const Source*>(call.scratch)[code_.result].data;
}

void StripMachine::run_area(const Call& call, const Strip& area) const {
  if (area.elements() == 0) return;
  begin_plane(call);
  const int64_t most_rows = strip_rows(area.columns);
  for (int64_t row = 0; row < area.rows; row += most_rows) {
    for (int64_t column = 0; column < area.columns; column += strip_elements_) {
      Strip strip = {area.row + row,
                     area.column + column,
                     std::min(most_rows, area.rows - row),
                     std::min(strip_elements_, area.columns - column),
                     area.product,
                     area.product_row_stride};
      if (area.product != nullptr) strip.product += row * area.product_row_stride + column;
      run_strip(call, strip);
    }
  }
}

void StripMachine::run_steps(const Call& call, const Strip& strip, int begin, int end) const {
  auto* const results = reinterpret_cast<Source*>(call.scratch);
  auto* const registers = reinterpret_cast<float*>(call.scratch + registers_offset_);
  for (int index = begin; index < end; ++index) {
    const StripStep& step = code_.steps[index];
    const bool by_element = step.varies == Varies::kByElement;
    float* const home = registers + step.home;
    // In a strip of one row, a value that varies by row is a repeated vector like any constant.
    Source result = {home, by_element || strip.rows > 1 ? Source::kEach : Source::kSame};
    switch (step.kind) {
      case Kind::kCompute: {
        const int64_t count = by_element ? strip.elements() : strip.rows;
        float* out = home;
        if (step.view != kNoValue && count >= simd_.lanes && !call.cursors[step.view].accumulate) {
          if (const Block output = block_of(call, step.view, strip); output.contiguous())
            result.data = out = output.data;
        }
        const auto source = [&](int i) { return results[std::max(step.sources[i], 0)]; };
        const std::array sources = {source(0), source(1), source(2)};
        step.loop(out, std::max(count, simd_.lanes), sources.data());
        break;
      }
      case Kind::kLoad:
        result.data = load(block_of(call, step.view, extent_of(step.varies, strip)), step, home);
        break;
      case Kind::kProduct:
        result.data = load({strip.product, strip.product_row_stride, 1, strip.rows, strip.columns}, step, home);
        break;
      case Kind::kPositions:
        load_positions(call, step, extent_of(step.varies, strip), home);
        break;
      case Kind::kConstant:
        fill_vector(home, step.constant);
        break;
      case Kind::kBatchSize:
        fill_vector(home, static_cast<float>(call.batch));
        break;
      case Kind::kFold:
        simd_.fold_rows(step.combine, home, results[step.sources[0]].data, strip.rows, strip.columns);
        if (strip.rows == 1) fill_vector(home, *home);
        break;
      case Kind::kSpread:
        if (strip.rows == 1 && !step.materialise) result.mask = Source::kSame;
        simd_.spread(home, results[step.sources[0]], strip.rows, result.mask == Source::kSame ? 1 : strip.columns);
        break;
      case Kind::kStore:
        store(call, step, strip, results[step.sources[0]]);
        break;
    }
    results[index] = result;
  }
}

const float* StripMachine::load(const Block& block, const StripStep& step, float* home) const {
  if (block.rows * block.columns == 1) {
    fill_vector(home, *block.data);
  } else if (block.contiguous() && block.rows * block.columns >= simd_.lanes && !step.materialise) {
    return block.data;
  } else {
    read_block(simd_, block, home);
  }
  return home;
}

void StripMachine::load_positions(const Call& call, const StripStep& step, const Strip& strip, float* home) const {
  const int64_t row_stride = strides_(step.view, row_axis_);
  const int64_t column_stride = strides_(step.view, column_axis_);
  for (int64_t row = 0; row < strip.rows; ++row) {
    const int64_t first =
        call.cursors[step.view].offset + (strip.row + row) * row_stride + strip.column * column_stride;
    simd_.count_up(home + row * strip.columns, static_cast<int32_t>(first), static_cast<int32_t>(column_stride),
                   strip.columns);
  }
  if (strip.elements() == 1) fill_vector(home, *home);
}

void StripMachine::store(const Call& call, const StripStep& step, const Strip& strip, Source values) const {
  Block block = block_of(call, step.view, strip);
  const bool accumulate = call.cursors[step.view].accumulate;
  if (step.varies == Varies::kByRow) {
    for (int64_t row = 0; row < strip.rows; ++row, block.data += block.row_stride) {
      const float value = values.data[row & values.mask];
      *block.data = accumulate ? *block.data + value : value;
    }
  } else if (accumulate) {
    combine_block(simd_, Opcode::kAdd, block, values.data);
  } else if (values.data != block.data) {
    write_block(simd_, block, values.data);
  }
}

}  // namespace lazuli::cpu
