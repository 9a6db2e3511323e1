// What the tests of the kernel passes share: writing a few kernels by hand, and reading what a pass makes of them.
#pragma once

#include <string>

#include "lazuli/device/kernel/convolution.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// The indices of the fixture count as checked for a table of this many rows.
inline constexpr int64_t kTestTableRows = 100;

/// A fixture. Record kernels, give plan() to a pass, and compare listing().
class Kernels {
 public:
  Kernels();

  /// Tensors of f32, each with the role that its function names.
  Operand external(const std::string& name, const Shape& shape);
  Operand result(const std::string& name, const Shape& shape);
  Operand temporary(const std::string& name, const Shape& shape);

  /// These record y = opcode(x) and y = opcode(a, b), with broadcasting, and return y.
  Operand map(const Operand& y, Opcode opcode, const Operand& x);
  Operand map(const Operand& y, Opcode opcode, const Operand& a, const Operand& b);
  /// Sums x over the axes along which y broadcasts to it.
  Operand sum(const Operand& y, const Operand& x);
  /// y [m, n] = a [m, k] b [k, n].
  Operand matmul(const Operand& y, const Operand& a, const Operand& b);

  /// y [batch, width] sums the rows of `table` that eight `indices` name. Its transpose sums `dense` into `table`.
  Operand spmm(const Operand& y, const Operand& indices, const Operand& table);
  Operand spmm_transposed(const Operand& table, const Operand& indices, const Operand& dense);
  /// An external i32 [batch, 8].
  Operand indices(const std::string& name);

  /// The first call puts what has been recorded into one phase.
  Plan& plan();
  /// Without quotes and sources, and without the heading of a single plain phase. It starts with a line break, so that
  /// a raw string can have its text on lines of its own.
  std::string listing();
  Region region_of(const Operand& operand) { return plan().placements.at(operand.tensor).region; }

  /// "matmul map | reduce", with a bar between phases.
  std::string kinds();

  Limits limits;
  /// It has one step, called Test, for which all the kernels work.
  OperationList operations;

 private:
  Operand add_tensor(const std::string& name, const Shape& shape, TensorRole role);

  Plan plan_;
  bool is_recorded_ = false;

 public:
  Recording recording{plan_, limits};
  Recorder recorder = recording.recorder();
};

/// Along one axis of 8 input positions, with a kernel of 3 and a stride of 1, from 4 channels to 16.
lz_convolution small_convolution(int64_t padding);

}  // namespace lazuli::testing
