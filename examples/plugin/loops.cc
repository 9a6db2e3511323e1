// A complete back end: the six kernels that are required, and a matrix product, as plain loops in host memory.
// Lazuli makes everything else out of these. docs/writing-a-back-end.md is the guide.
#include <lazuli/device/plugin.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

namespace {

// ---- Formulas. A double holds every f32 and every i32 exactly, so it serves for both. ----

double integer_operation(int opcode, int64_t a, int64_t b) {
  const auto wrapped = [](int64_t value) { return static_cast<int32_t>(value); };
  // clang-format off
  switch (opcode) {
    case LZ_ADD: return wrapped(a + b);
    case LZ_SUB: return wrapped(a - b);
    case LZ_MUL: return wrapped(a * b);
    case LZ_DIV: return b == 0 ? 0 : wrapped(a / b);
    case LZ_AND: return wrapped(a & b);
    case LZ_OR: return wrapped(a | b);
    case LZ_XOR: return wrapped(a ^ b);
    default: return wrapped(static_cast<uint32_t>(a) >> (b & 31));
  }
  // clang-format on
}

double float_operation(int opcode, double a, double b) {
  // clang-format off
  switch (opcode) {
    case LZ_NEG: return -a;
    case LZ_ABS: return std::abs(a);
    case LZ_FLOOR: return std::floor(a);
    case LZ_ROUND: return std::nearbyint(a);
    case LZ_SQRT: return std::sqrt(a);
    case LZ_EXP: return std::exp(a);
    case LZ_LOG: return std::log(a);
    case LZ_SIN: return std::sin(a);
    case LZ_COS: return std::cos(a);
    case LZ_TANH: return std::tanh(a);
    case LZ_ERF: return std::erf(a);
    case LZ_ADD: return a + b;
    case LZ_SUB: return a - b;
    case LZ_MUL: return a * b;
    case LZ_DIV: return a / b;
    default: return std::pow(a, b);
  }
  // clang-format on
}

double maximum(double a, double b) { return a > b || std::isnan(a) ? a : b; }

double cast(double value, int dtype) {
  if (dtype == LZ_F32) return static_cast<float>(value);
  return std::isnan(value) ? 0 : static_cast<int32_t>(std::clamp<double>(value, INT32_MIN, INT32_MAX));
}

double operate(const lz_instruction& instruction, double a, double b, double c) {
  // clang-format off
  switch (instruction.opcode) {
    case LZ_CONSTANT: return instruction.constant;
    case LZ_CAST: return cast(a, instruction.dtype);
    case LZ_MIN: return -maximum(-a, -b);
    case LZ_MAX: return maximum(a, b);
    case LZ_LESS: return a < b;
    case LZ_LESS_EQUAL: return a <= b;
    case LZ_EQUAL: return a == b;
    case LZ_WHERE: return a != 0 ? b : c;
    default: break;
  }
  // clang-format on
  if (instruction.dtype == LZ_F32) return static_cast<float>(float_operation(instruction.opcode, a, b));
  return integer_operation(instruction.opcode, static_cast<int64_t>(a), static_cast<int64_t>(b));
}

// ---- Kernels ----

using Point = std::array<int64_t, LZ_MAX_AXES>;

char* pointer_to(lz_address address) { return static_cast<char*>(address.memory) + address.offset; }

/// One kernel in one launch.
class Run {
 public:
  Run(const lz_kernel& kernel, const lz_launch& launch)
      : kernel_(kernel), launch_(launch), values_(kernel.instruction_count) {}

  void map() {
    walk(any_axis, [&] {
      evaluate();
      for (int i = 0; i < kernel_.output_count; ++i) store(kernel_.outputs[i], values_[kernel_.results[i]]);
    });
  }

  void reduce() {
    const lz_view& output = kernel_.outputs[0];
    const auto is_kept = [&](int axis) { return output.strides[axis] != 0; };
    const auto is_folded = [&](int axis) { return !is_kept(axis); };
    walk(is_kept, [&] {
      double total = kernel_.combine == LZ_ADD ? 0 : -INFINITY;
      walk(is_folded, [&] {
        evaluate();
        const double term = values_[kernel_.results[0]];
        total = kernel_.combine == LZ_ADD ? total + term : maximum(total, term);
      });
      store(output, total);
    });
  }

  void gather_or_scatter() {
    std::unordered_map<float*, double> sums;  // A long sum would drift in a float.
    walk(any_axis, [&] {
      const auto index = static_cast<int64_t>(load(kernel_.inputs[0]));
      const bool is_present = index >= 0 && index < kernel_.index_limit;
      if (kernel_.kind == LZ_GATHER) {
        store(kernel_.outputs[0], is_present ? load(kernel_.inputs[1], index) : kernel_.fill);
      } else if (is_present) {
        sums[element<float>(kernel_.outputs[0], index)] += load(kernel_.inputs[1]);
      }
    });
    for (const auto& [target, sum] : sums) *target += static_cast<float>(sum);
  }

  void check(lz_fault& fault) {
    walk(any_axis, [&] {
      const double value = load(kernel_.inputs[0]);
      const bool is_good = kernel_.kind == LZ_CHECK_FINITE
                               ? std::isfinite(value)
                               : value >= -1 && value < static_cast<double>(kernel_.index_limit);
      if (!is_good && (fault.raised == 0 || kernel_.check < fault.check)) fault = {1, kernel_.check, point_[0], value};
    });
  }

  /// This is where a BLAS would be called.
  void gemm() {
    const lz_gemm& form = *kernel_.gemm;
    const int64_t m = extent(form.m_axis);
    const int64_t n = extent(form.n_axis);
    const int64_t k = extent(form.k_axis);
    std::vector<float> rows_of_b(k * n);
    const auto is_stack = [&](int axis) { return axis == form.stack_axis; };
    walk(is_stack, [&] {
      const auto* const a = element<float>(kernel_.inputs[0]);
      const auto* const b = element<float>(kernel_.inputs[1]);
      for (int64_t p = 0; p < k; ++p) {
        for (int64_t j = 0; j < n; ++j) {
          rows_of_b[p * n + j] = b[form.b_transposed != 0 ? j * form.b_leading + p : p * form.b_leading + j];
        }
      }
      for (int64_t i = 0; i < m; ++i) {
        float* const c = element<float>(kernel_.outputs[0]) + i * form.c_leading;
        auto sums = kernel_.outputs[0].accumulate != 0 ? std::vector<double>(c, c + n) : std::vector<double>(n);
        for (int64_t p = 0; p < k; ++p) {
          const float factor = a[form.a_transposed != 0 ? p * form.a_leading + i : i * form.a_leading + p];
          for (int64_t j = 0; j < n; ++j) sums[j] += factor * rows_of_b[p * n + j];
        }
        std::ranges::copy(sums, c);
      }
    });
  }

 private:
  static bool any_axis(int /*axis*/) { return true; }
  int64_t extent(int axis) const { return lz_extent(&kernel_, axis, launch_.batch); }

  /// Takes the point through the chosen axes in row-major order.
  void walk(const auto& is_chosen, const auto& visit, int axis = 0) {
    while (axis < kernel_.rank && !is_chosen(axis)) ++axis;
    if (axis == kernel_.rank) return visit();
    for (point_[axis] = 0; point_[axis] < extent(axis); ++point_[axis]) walk(is_chosen, visit, axis + 1);
  }

  int64_t position(const lz_view& view, int64_t index) const {
    int64_t position = view.offset + index * kernel_.index_step;
    for (int axis = 0; axis < kernel_.rank; ++axis) position += view.strides[axis] * point_[axis];
    return position;
  }

  template <typename T>
  T* element(const lz_view& view, int64_t index = 0) const {
    return reinterpret_cast<T*>(pointer_to(launch_.tensors[view.tensor])) + position(view, index);
  }

  double load(const lz_view& view, int64_t index = 0) const {
    if (view.tensor == LZ_POSITIONS) return static_cast<int32_t>(position(view, index));
    return view.dtype == LZ_F32 ? double{*element<float>(view, index)} : *element<int32_t>(view, index);
  }

  void store(const lz_view& view, double value) const {
    if (view.accumulate != 0) value += load(view);
    if (view.dtype == LZ_F32) *element<float>(view) = static_cast<float>(value);
    if (view.dtype == LZ_I32) *element<int32_t>(view) = static_cast<int32_t>(value);
  }

  void evaluate() {
    for (size_t i = 0; i < values_.size(); ++i) {
      const lz_instruction& instruction = kernel_.instructions[i];
      const auto operand = [&](int which) { return values_[std::max(instruction.operands[which], 0)]; };
      if (instruction.opcode == LZ_LOAD) {
        values_[i] = load(kernel_.inputs[instruction.input]);
      } else if (instruction.opcode == LZ_BATCH_SIZE) {
        values_[i] = static_cast<float>(launch_.batch);
      } else {
        values_[i] = operate(instruction, operand(0), operand(1), operand(2));
      }
    }
  }

  const lz_kernel& kernel_;
  const lz_launch& launch_;
  Point point_{};
  std::vector<double> values_;
};

// ---- The table of functions ----

struct Program {
  std::span<const lz_kernel* const> kernels;
  lz_fault fault{};
};

lz_error count_devices(int32_t* count) {
  *count = 1;
  return nullptr;
}

/// Declare what you have by name, and not "all": later headers will have more.
lz_error open_device(const lz_options* /*options*/, lz_device_info* info, void** /*device*/) {
  info->description = "plain loops, as an example";
  info->dtypes = LZ_BIT(LZ_F32) | LZ_BIT(LZ_I32);
  info->kernels = LZ_REQUIRED_KERNELS | LZ_BIT(LZ_MATMUL);
  info->opcodes = LZ_BIT(LZ_WHERE + 1) - 1;
  return nullptr;
}

void close_device(void* /*device*/) {}

lz_error allocate(void* /*device*/, int64_t bytes, void** memory) {
  *memory = std::malloc(bytes);
  return *memory == nullptr ? "malloc failed" : nullptr;
}

void release(void* /*device*/, void* memory) { std::free(memory); }

lz_error upload(void* /*device*/, lz_address to, const void* from, int64_t bytes) {
  std::memcpy(pointer_to(to), from, bytes);
  return nullptr;
}

lz_error download(void* /*device*/, void* to, lz_address from, int64_t bytes) {
  std::memcpy(to, pointer_to(from), bytes);
  return nullptr;
}

/// This is where a back end for an accelerator would generate code.
lz_error compile(void* /*device*/, const lz_kernel* const* kernels, int64_t count, void** program) {
  *program = new (std::nothrow) Program{std::span(kernels, count)};
  return *program == nullptr ? "out of memory" : nullptr;
}

void discard(void* /*device*/, void* program) { delete static_cast<Program*>(program); }

lz_error launch(void* /*device*/, void* handle, const lz_launch* request) try {
  Program& program = *static_cast<Program*>(handle);
  if (request->commit != 0 && program.fault.raised != 0) return nullptr;
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const lz_kernel& kernel = *program.kernels[i];
    if (kernel.commits != request->commit) continue;
    const auto start = std::chrono::steady_clock::now();
    Run run(kernel, *request);
    // clang-format off
    switch (kernel.kind) {
      case LZ_MAP: run.map(); break;
      case LZ_REDUCE: run.reduce(); break;
      case LZ_MATMUL: run.gemm(); break;
      case LZ_GATHER:
      case LZ_SCATTER: run.gather_or_scatter(); break;
      default: run.check(program.fault);
    }
    // clang-format on
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (request->seconds != nullptr) request->seconds[i] = taken.count();
  }
  return nullptr;
} catch (const std::bad_alloc&) {
  return "out of memory";
}

lz_error finish(void* /*device*/, void* program, lz_fault* fault) {
  *fault = std::exchange(static_cast<Program*>(program)->fault, {});
  return nullptr;
}

}  // namespace

const lz_backend* lazuli_backend() {
  static constexpr lz_backend kTable = {LZ_ABI,       LZ_REVISION, "loops", count_devices, open_device,
                                        close_device, allocate,    release, upload,        download,
                                        compile,      discard,     launch,  finish};
  return &kTable;
}
