// The vector loops that the CPU back end is made of. The files in this folder compile them once for each instruction
// set; everything outside it is plain C++ that calls them through this table. A `float` may hold the bits of an i32.
#pragma once

#include <array>
#include <cstdint>

#include "lazuli/device/formula.h"

namespace lazuli::cpu {

/// The floats in the widest vector.
inline constexpr int64_t kMaxLanes = 16;

/// An operand of an elementwise loop, whose element i is `data[i & mask]`.
struct Source {
  static constexpr int64_t kEach = -1;
  /// `data` is one value, repeated to fill a vector.
  static constexpr int64_t kSame = 0;

  const float* data = nullptr;
  int64_t mask = kEach;
};

/// Computes `count` elements, at least a vector's worth. `out` may be a source.
using ElementwiseLoop = void (*)(float* out, int64_t count, const Source* sources);

/// c (+)= a · b, for one panel of columns that is a whole number of vectors wide.
template <typename T>
struct PanelProduct {
  /// Its element (row, k) is at a_rows[row] + a_depths[k].
  const T* a;
  const int64_t* a_rows;
  const int64_t* a_depths;
  const T* b;
  int64_t b_depth_stride;
  T* c;
  int64_t c_row_stride;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool accumulate;
};

template <typename T>
struct PanelPrimitives {
  int64_t lanes;
  /// The most in a PanelProduct.
  int64_t columns;
  /// Copies [depth, columns] to rows of `columns` rounded up to whole vectors, padded with zeros.
  void (*pack)(T* out, const T* in, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns);
  void (*multiply)(const PanelProduct<T>& product);
};

/// `width` floats at `out` (+)= Σ weights[i] * the floats at `table + offsets[i]`, for i below `count`.
struct RowSum {
  float* out;
  const float* table;
  const int64_t* offsets;
  const float* weights;  ///< Null for ones.
  int64_t count;
  int64_t width;
  bool accumulate;
};

/// out[i] = the dot product of the `width` floats at `dense` and those at `table + offsets[i]`, for i below `count`.
struct RowDots {
  float* out;
  const float* dense;
  const float* table;
  const int64_t* offsets;
  int64_t count;
  int64_t width;
};

/// `width` floats at `out` (+)= Σ the floats at `a + terms[i].a` times those at `b + terms[i].b`, for i below `count`.
struct ProductSum {
  struct Offsets {
    int64_t a;
    int64_t b;
  };

  float* out;
  const float* a;
  const float* b;
  const Offsets* terms;
  int64_t count;
  int64_t width;
  bool accumulate;
};

struct Primitives {
  const char* instruction_set;
  int64_t lanes;

  /// The loop for an opcode with operands of `dtype`.
  ElementwiseLoop (*elementwise)(Opcode opcode, DType dtype);
  /// Copies rows of `columns` floats.
  void (*copy_rows)(float* out, int64_t out_stride, const float* in, int64_t in_stride, int64_t rows, int64_t columns);
  /// Repeats each of `rows` values `columns` times. It may write up to a vector past the end.
  void (*spread)(float* out, Source values, int64_t rows, int64_t columns);
  /// Writes the i32 values first, first + step, and so on. It may write up to a vector past the end.
  void (*count_up)(float* out, int32_t first, int32_t step, int64_t count);
  /// Combines each row into one value, with kAdd or kMax.
  void (*fold_rows)(Opcode combine, float* out, const float* in, int64_t rows, int64_t columns);

  PanelPrimitives<float> f32_panels;
  PanelPrimitives<double> f64_panels;

  void (*sum_rows)(const RowSum& sum);
  void (*sum_products)(const ProductSum& sum);
  void (*dot_rows)(const RowDots& dots);
};

/// Each fills in its part of the table, for the best instruction set that this processor has.
void add_elementwise_primitives(Primitives& table);
void add_matmul_primitives(Primitives& table);
void add_sparse_primitives(Primitives& table);

inline Primitives best_primitives() {
  Primitives table{};
  add_elementwise_primitives(table);
  add_matmul_primitives(table);
  add_sparse_primitives(table);
  return table;
}

}  // namespace lazuli::cpu
