#include "lazuli/backends/cpu/tables/gathered_map.h"

#include <algorithm>

#include "lazuli/backends/cpu/elementwise/routines.h"

namespace lazuli::cpu {
namespace {

/// Copies `count` of the selected rows, from number `first` on. They are far apart, so later ones are prefetched.
void copy_selected(const Primitives& simd, const RowSelection& selection, int64_t first, int64_t count,
                   const auto& address_of, float* to) {
  constexpr int64_t kRowsAhead = 12;
  const auto& [rows, column, columns] = selection;
  for (int64_t i = first; i < first + count; ++i, to += columns) {
    if (i + kRowsAhead < std::ssize(rows)) {
      const float* const later = address_of(rows[i + kRowsAhead]) + column;
      for (int64_t line = 0; line < std::min(columns, kPanelColumns); line += kMaxLanes)
        __builtin_prefetch(later + line);
    }
    simd.copy_rows(to, 0, {address_of(rows[i]) + column, 0}, 1, columns);
  }
}

bool is_one_value(const View& view) { return view.strides.back() == 0; }

Kernel flattened(Kernel map, int64_t elements) {
  map.extents = {elements};
  map.for_each_view([](View& view) { view.strides = {is_one_value(view) ? 0 : 1}; });
  return map;
}

}  // namespace

void gather_rows(const Primitives& simd, Source from, const RowSelection& selection, float* to) {
  const auto address_of = [&](int32_t row) { return from.data + row * from.row_stride; };
  copy_selected(simd, selection, 0, std::ssize(selection.rows), address_of, to);
}

struct GatheredMap::Scratch {
  Scratch(ScratchLayout& layout, const GatheredMap& owner) {
    const auto views = static_cast<int64_t>(owner.map_.inputs.size() + owner.map_.outputs.size());
    cursors = layout.take<Cursor>(views);
    blocks = layout.take<float>(views * owner.block_elements_);
    of_routine = layout.take<std::byte>(owner.routine_->scratch_bytes());
  }

  Cursor* cursors;
  float* blocks;
  std::byte* of_routine;
};

GatheredMap::GatheredMap(const Kernel& map, int on_demand, const Primitives& simd)
    : map_(map),
      on_demand_(on_demand),
      simd_(simd),
      block_elements_(round_up(std::max<int64_t>(1024, map.extents.back()), kMaxLanes)),
      flat_(flattened(map, block_elements_)),
      routine_(make_pointwise_routine(flat_, simd)) {}

int64_t GatheredMap::scratch_bytes() const { return bytes_of<Scratch>(*this); }

float* GatheredMap::row_of(const View& view, const Launch& launch, int32_t row) const {
  const auto rows_per_copy = static_cast<int32_t>(map_.extents[1]);
  return data_of(view, launch) + row / rows_per_copy * view.strides[0] + row % rows_per_copy * view.strides[1];
}

void GatheredMap::run(const Launch& launch, const RowSelection& selection, float* compact, std::byte* scratch) const {
  ScratchLayout layout(scratch);
  const Scratch memory(layout, *this);
  const auto& [rows, column, columns] = selection;
  const int64_t block_rows = block_elements_ / columns;

  Call call = {.cursors = memory.cursors, .batch = launch.batch, .scratch = memory.of_routine};
  call.extents[kNoAxis] = 1;
  for (int64_t first = 0; first < std::ssize(rows); first += block_rows) {
    const int64_t count = std::min(block_rows, std::ssize(rows) - first);
    call.extents[0] = count * columns;

    int64_t number = 0;
    map_.for_each_tensor_view([&](const View& view) {
      float* block = memory.blocks + number * block_elements_;
      if (view.tensor == on_demand_) {
        block = compact + first * columns;
      } else if (is_one_value(view)) {
        block = data_of(view, launch);
      } else if (number < std::ssize(map_.inputs)) {
        copy_selected(simd_, selection, first, count, [&](int32_t row) { return row_of(view, launch, row); }, block);
      }
      call.cursors[number++] = {block};
    });
    routine_->run(call);

    const Cursor* result = call.cursors + map_.inputs.size();
    for (const View& output : map_.outputs) {
      const float* const values = (result++)->floats();
      if (output.tensor == on_demand_) continue;
      for (int64_t i = 0; i < count; ++i) {
        simd_.copy_rows(row_of(output, launch, rows[first + i]) + column, 0, {values + i * columns, 0}, 1, columns);
      }
    }
  }
}

}  // namespace lazuli::cpu
