// The interface between Lazuli and a back end in a shared library. It is plain C and needs nothing else of ours, so a
// back end may be built with any compiler. docs/writing-a-back-end.md is the guide.
//
// LZ_ABI changes only if older back ends cannot go on working. Within it the interface grows by revisions: new
// constants, and new fields at the end of any struct but lz_view, lz_instruction and lz_address. A back end is never
// given a type, kernel, opcode or layout that it has not declared, so it may ignore all that came after it was built.
#ifndef LAZULI_DEVICE_PLUGIN_H_
#define LAZULI_DEVICE_PLUGIN_H_

// NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C.
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { LZ_ABI = 1, LZ_REVISION = 6 };

/// A set of types, kernels, opcodes or layouts has a bit for each.
#define LZ_BIT(member) ((uint64_t)1 << (member))

// ---- Formulas ----

/// LZ_F64 came with revision 2, and the rest with revision 5. The operands of one instruction are of one type, as are
/// the floats of a kernel without a formula. A formula may hold several types.
///
/// The types from LZ_F16 on are narrow. They only store values, so a formula only loads them, stores them, and casts
/// them from and to their wide type: f32 for the two floats, and i32 for the rest. Views of them occur in kernels with
/// a formula, where they do not accumulate, and wherever a layout allows. An LZ_BOOL is a byte, 0 or 1.
enum { LZ_F32, LZ_I32, LZ_F64, LZ_I64, LZ_F16, LZ_BF16, LZ_I8, LZ_U8, LZ_BOOL, LZ_DTYPE_COUNT };

static inline int64_t lz_size_of(int32_t dtype) {
  static const int8_t sizes[LZ_DTYPE_COUNT] = {4, 4, 8, 8, 2, 2, 1, 1, 1};
  return sizes[dtype];
}

/// Float arithmetic is IEEE's, and NaN passes through all of it, LZ_MIN, LZ_MAX and LZ_ROW_MAX included. Denormals may
/// be flushed. A product and a sum are never contracted, and the functions are right to a few units in the last place.
enum {
  // No operands.
  LZ_CONSTANT,
  LZ_LOAD,        ///< The current element of one of the kernel's inputs.
  LZ_BATCH_SIZE,  ///< The number of samples, as a float of either type.
  LZ_PRODUCT,     ///< In a matmul's epilogue, the current element of the product.
  // One operand: a float, except for LZ_CAST.
  LZ_NEG,
  LZ_ABS,
  LZ_FLOOR,
  LZ_ROUND,  ///< To the nearest integer, ties to even.
  /// To the result's type. A float is rounded to the nearest, ties to even, and an f16 keeps its subnormal numbers.
  /// Floats become integers towards zero, saturating, and NaN becomes 0. Integers wrap around, except that a bool says
  /// whether the operand is not 0.
  LZ_CAST,
  LZ_SQRT,
  LZ_EXP,
  LZ_LOG,
  LZ_SIN,
  LZ_COS,
  LZ_TANH,
  LZ_ERF,
  LZ_ROW_SUM,  ///< In a row kernel, the sum of the operand along the last axis.
  LZ_ROW_MAX,
  // Two operands of one type. Integer arithmetic wraps around.
  LZ_ADD,
  LZ_SUB,
  LZ_MUL,
  LZ_DIV,  ///< Integers divide towards zero, and by 0 to 0.
  LZ_MIN,
  LZ_MAX,
  LZ_POW,   ///< Of floats, as in C.
  LZ_LESS,  ///< Comparisons give an i32, 1 or 0.
  LZ_LESS_EQUAL,
  LZ_EQUAL,
  LZ_AND,  ///< These four work on the bits of integers.
  LZ_OR,
  LZ_XOR,
  LZ_SHIFT_RIGHT,  ///< Shifts zeros in, by the second operand modulo the number of bits.
  // Three operands.
  LZ_WHERE,  ///< The second operand where the first, an i32, is not 0; else the third.
  /// Since revision 5. What is left of the first operand after LZ_DIV by the second, towards zero: C's fmod and %. It
  /// is exact. For an integer divisor of 0 it is 0.
  LZ_REMAINDER,
  LZ_OPCODE_COUNT
};

/// A formula is a list of these. A value is the index of the instruction that computes it.
typedef struct lz_instruction {
  int32_t opcode;
  int32_t dtype;        ///< Of the result.
  int32_t operands[3];  ///< Earlier values, then -1.
  int32_t input;        ///< For LZ_LOAD.
  double constant;      ///< For LZ_CONSTANT; exact in `dtype`. For an i64 see lz_i64_constant.
} lz_instruction;

/// A double may be too short for an i64, so what it lacks is in `input`.
static inline int64_t lz_i64_constant(const lz_instruction* instruction) {
  return (int64_t)instruction->constant + instruction->input;
}

// ---- Kernels ----

enum { LZ_MAX_AXES = 12 };

/// In place of a tensor: an i32 tensor whose element i is i. A view of it gives a formula its coordinates.
enum { LZ_POSITIONS = -1 };

/// A tensor as a kernel sees it: at the point p of the kernel's domain, its element `offset + Σ strides[a] * p[a]`.
/// An input's strides may be zero or negative, and may overlap, as a sliding window's do.
typedef struct lz_view {
  int32_t tensor;  ///< An index into lz_launch::tensors, or LZ_POSITIONS.
  int32_t dtype;
  int32_t accumulate;  ///< For an output of floats: add to the element instead of overwriting it.
  int64_t offset;
  int64_t strides[LZ_MAX_AXES];
} lz_view;

/// Where a kernel has indices they are inputs[0], and `x[indices]` is the element of view x, moved on by the index
/// times `index_step`. An index outside [0, index_limit) is absent: nothing behind it is read, written or summed.
enum {
  // Every back end has these six.

  /// At each point, each output takes its result of the formula. An output may be one of the inputs, through the same
  /// view, so compute all of a point's results before storing any.
  LZ_MAP,
  /// The one output takes the formula's result, an f32, f64 or i64, combined along the axes where the output's stride
  /// is 0. Over no points, a sum is 0, and a maximum is -inf or the lowest integer.
  LZ_REDUCE,
  /// Inputs (indices, source): output = source[indices], or `fill` where absent.
  LZ_GATHER,
  /// Inputs (indices, source): output[indices] += source, in floats. Many points may add to one element, but only
  /// points with the same index, and the same coordinates along each axis where the output moves.
  LZ_SCATTER,
  /// Over [rows, columns]: raises a fault at the first element of the input that is outside [-1, index_limit).
  LZ_CHECK_INDICES,
  /// Over [rows, columns]: raises a fault at the first element of the input that is infinite or NaN. See also
  /// LZ_CHECK_LIMIT.
  LZ_CHECK_FINITE,

  // Lazuli makes these out of the six, for a back end that does not declare them.

  /// A map whose formula also reduces the last axis. An output with stride 0 there is written once a row.
  LZ_ROW,
  /// See lz_gemm and LZ_STRIDED_MATMUL.
  LZ_MATMUL,
  /// The three sparse kernels run over [rows, slots, width]. Their table is index_limit rows of that width, end to end.
  /// SpMM. Inputs (indices, table, optional values): output = Σ over slots of values * table[indices].
  LZ_SPARSE_PRODUCT,
  /// Transposed SpMM. Inputs (indices, dense, optional values): output[indices] = Σ over rows and slots of
  /// values * dense. The output is the table, and rows of it that no index names take a sum of 0.
  LZ_SPARSE_TRANSPOSED,
  /// SDDMM. Inputs (indices, table, dense): output = Σ over the width of dense * table[indices].
  LZ_SAMPLED_PRODUCT,

  // Since revision 4. A back end may declare these, and still decline single kernels: see lz_device_info::supports.

  /// Inputs (x, w), output y. See lz_convolution for this kernel and the next two.
  LZ_CONVOLUTION,
  /// Inputs (y, w), output x: the gradient of a convolution by its input, which is also a transposed convolution.
  LZ_CONVOLUTION_BACKWARD_DATA,
  /// Inputs (x, y), output w: the gradient of a convolution by its filter.
  LZ_CONVOLUTION_BACKWARD_FILTER,
  /// Inputs (q, k, v, optional mask), outputs (y, statistics). See lz_attention for this kernel and the next.
  LZ_ATTENTION,
  /// Inputs (q, k, v, y, statistics, dy, optional mask), outputs (dq, dk, dv).
  LZ_ATTENTION_BACKWARD,
  LZ_KERNEL_COUNT
};

#define LZ_REQUIRED_KERNELS (LZ_BIT(LZ_ROW) - 1)

/// Layouts that a back end may declare, beyond those that every back end takes.
enum {
  /// Matmul kernels come as they are, with no lz_gemm and no copies: inputs[0] * inputs[1], summed along all axes where
  /// the outputs' stride is 0. The formula is an epilogue that reads the sum as LZ_PRODUCT, and loads further inputs.
  /// A kernel with f64 or i64 in it has no epilogue.
  LZ_STRIDED_MATMUL,
  /// Since revision 3. LZ_CHECK_FINITE raises its fault at the first element whose magnitude is not below `fill`. For a
  /// back end that does not declare this, `fill` is always infinity.
  LZ_CHECK_LIMIT,
  /// Since revision 4. LZ_CONVOLUTION may have an epilogue, as LZ_STRIDED_MATMUL describes it. Without this, a
  /// convolution has two inputs and one output, and its formula is LZ_PRODUCT alone.
  LZ_CONVOLUTION_EPILOGUE,
  /// Since revision 5. The source of LZ_GATHER and the table of LZ_SPARSE_PRODUCT may be f16 or bf16, if the output is
  /// f32.
  LZ_NARROW_SOURCE,
  /// Since revision 5. Both inputs of a matmul may be f16, or bf16, while it sums in f32 and its output is f32.
  LZ_F16_MATMUL,
  LZ_BF16_MATMUL
};

/// A matmul kernel in the form that BLAS takes. Its domain has four axes, in any order. For each step along
/// `stack_axis`, the output C [m, n] takes A [m, k] times B [k, n], which are the two inputs. C is row-major; A and B
/// are too unless transposed. If the batch runs along k, then k may be 0, and the stack of C fills consecutive
/// elements.
typedef struct lz_gemm {
  int32_t stack_axis, m_axis, n_axis, k_axis;
  int32_t a_transposed, b_transposed;
  int64_t a_leading, b_leading, c_leading;  ///< From one row to the next, or one column if transposed.
} lz_gemm;

enum { LZ_MAX_SPATIAL_AXES = 3 };

/// One spatial axis of a convolution, such as the height. Output position o and kernel position k meet the input
/// position `o * stride + k * dilation - padding`. One that is outside [0, input_size) lies in the padding.
typedef struct lz_spatial_axis {
  int64_t input_size, kernel_size, output_size;
  int64_t stride, padding, dilation;
} lz_spatial_axis;

/// The geometry of the three convolution kernels. Each computes one of these tensors from the other two:
///
///     x [images, input positions..., groups, input channels]
///     w [kernel positions..., groups, input channels, output channels]
///     y [images, output positions..., groups, output channels]
///
/// The domain is [images, output positions..., kernel positions..., groups, input channels, output channels], and at
/// each of its points the three views give the elements that meet there. An element of the result is the sum, over the
/// points that fall on it, of the product of the other two. Over no points, the sum is 0.
///
/// Where a point lies in the padding, x has no element, and its view must not be followed. LZ_CONVOLUTION and
/// LZ_CONVOLUTION_BACKWARD_FILTER take a 0 for it, so that an infinite factor gives NaN. LZ_CONVOLUTION_BACKWARD_DATA
/// leaves the point out.
///
/// The layouts are in the views, whose strides may be negative. For a library that takes tensor descriptors,
/// lz_input_step and lz_input_origin give those of x.
typedef struct lz_convolution {
  int32_t spatial_rank;  ///< From 1 to LZ_MAX_SPATIAL_AXES.
  int64_t groups;
  int64_t input_channels, output_channels;  ///< Of one group.
  lz_spatial_axis axes[LZ_MAX_SPATIAL_AXES];
} lz_convolution;

/// The distance in elements between neighbouring input positions along a spatial axis, given the view of x.
static inline int64_t lz_input_step(const lz_convolution* geometry, const lz_view* x, int axis) {
  return x->strides[1 + geometry->spatial_rank + axis] / geometry->axes[axis].dilation;
}

/// The first element of x. The view's own offset lies before it by the padding, and so may be negative.
static inline int64_t lz_input_origin(const lz_convolution* geometry, const lz_view* x) {
  int64_t origin = x->offset;
  for (int axis = 0; axis < geometry->spatial_rank; ++axis) {
    origin += geometry->axes[axis].padding * lz_input_step(geometry, x, axis);
  }
  return origin;
}

/// The settings of the two attention kernels. Their domain is [leading axes..., queries, keys, depth, width], and each
/// point of the leading axes, such as a head of a sample, is a problem of its own. Of the last four axes, the views
/// move along these:
///
///     q, dq [queries, depth]      k, dk [keys, depth]      v, dv [keys, width]
///     y, dy [queries, width]      mask [queries, keys]     statistics [queries]
///
/// An input may be broadcast along any axis, as keys are that several heads share. No output is, and none accumulates.
/// The rows of any view may have gaps between them.
///
/// Key j is hidden from query i if mask[i, j] is -inf, or if `causal` is set and j > i. Otherwise it has the score
/// s[i, j] = scale * Σ q[i] * k[j] + mask[i, j]. The weights p[i] are the softmax of s[i] over the keys that are not
/// hidden, and y[i] = Σ p[i, j] * v[j] over those. What is hidden from a query adds nothing to its result, even if it
/// is infinite or NaN. A query with no score above -inf has weights of 0.
///
/// `statistics` has room for two floats for each query, side by side from where its view points. LZ_ATTENTION stores in
/// them what it likes, such as the row's maximum and its sum of exponentials. Only LZ_ATTENTION_BACKWARD reads them.
///
/// That kernel gives the gradients of Σ dy * y. With ds[i, j] = p[i, j] * (Σ dy[i] * v[j] - Σ dy[i] * y[i]), they are
/// dq[i] = scale * Σ ds[i, j] * k[j], dk[j] = scale * Σ ds[i, j] * q[i], and dv[j] = Σ p[i, j] * dy[i]. A key that is
/// hidden from every query adds nothing, and its gradients are 0. Any other hidden pair may be left out, or take part
/// with a weight of 0.
typedef struct lz_attention {
  int32_t causal;
  int32_t has_mask;  ///< If so, the mask is the last input.
  double scale;
} lz_attention;

/// Where a tensor is. All are in memory, except for a back end that declares the limit that is named here.
enum {
  LZ_IN_MEMORY,  ///< At its address in lz_launch::tensors.
  /// `max_chain_bytes`. Only one chain uses it, and the back end keeps a few slices of it at a time, wherever it likes.
  LZ_IN_CHAIN,
  /// `min_on_demand_bytes`. It is a table's gradient, and is nowhere. One LZ_SPARSE_TRANSPOSED defines it, and the
  /// kernels that read it sum the rows themselves. They are checks over [rows, width], and maps over [copies, rows,
  /// width] that go through it in order. The inputs of the definition stay as they are until the last of those.
  LZ_ON_DEMAND
};

typedef struct lz_tensor {
  int64_t elements;  ///< For each sample, if it is batched.
  int32_t dtype;
  int32_t batched;
  int32_t is_result;  ///< Whether the host may download it after a launch.
  int32_t place;
  int32_t milestone;  ///< From 1 on, or 0 for none. See lz_backend::wait_for_milestone.
  /// In a chain: a multiple of 64. With n slices at a time, its slices can lie one after another from byte n * offset
  /// of one block. Tensors that are never alive together may then overlap.
  int64_t offset;
} lz_tensor;

/// Loops over a domain, and views of tensors along them. A domain of no axes has one point.
typedef struct lz_kernel {
  int32_t kind;
  int32_t commits;  ///< If so, this is a map that writes parameters or other state. See lz_launch::commit.
  int32_t batched;  ///< If so, the first axis has `extents[0]` steps for each sample.
  int32_t rank;
  int64_t extents[LZ_MAX_AXES];

  int32_t input_count, output_count, instruction_count;
  const lz_view* inputs;
  const lz_view* outputs;
  const lz_instruction* instructions;
  const int32_t* results;  ///< For each output of a kernel with a formula, the value that it takes.

  int32_t combine;  ///< For LZ_REDUCE: LZ_ADD, or LZ_MAX if the output does not accumulate.
  int32_t check;    ///< For a check: its number in faults.
  int64_t index_limit, index_step;
  double fill;
  const lz_gemm* gemm;
  /// Since revision 4. Each is null unless the kernel is of its kind.
  const lz_convolution* convolution;
  const lz_attention* attention;
  /// Since revision 5. If set, the graph has free dimensions, and other programs will follow whose kernels differ from
  /// these only in their extents, strides and offsets. A back end that generates code does well to leave those out.
  int32_t sizes_vary;

  // Since revision 6.

  /// By lz_view::tensor. It is null in a call of lz_device_info::supports.
  const lz_tensor* tensors;
  /// If not 0, its neighbours in the list with the same number form a wave, and may run at the same time. None of them
  /// touches what another writes, unless the two are in one chain.
  int32_t wave;
  /// If not 0, its neighbours with the same number form a chain. Its kernels are batched, and the first axis of each
  /// divides into `slices` equal slices for each sample. A slice may go through all of them on its own, since it reads
  /// nothing that another slice writes. Sums over the batch have to be added up afterwards, and the chain reads none.
  int32_t chain;
  int64_t slices;
  /// For a map that reads a gradient on demand: it leaves out the rows that no index names.
  int32_t skips_absent_rows;
} lz_kernel;

static inline int64_t lz_extent(const lz_kernel* kernel, int axis, int64_t batch) {
  return axis == 0 && kernel->batched ? kernel->extents[0] * batch : kernel->extents[axis];
}

// ---- Running ----

/// What `allocate` gave, and an offset in bytes. That of a tensor is a multiple of its elements' size.
typedef struct lz_address {
  void* memory;
  int64_t offset;
} lz_address;

enum { LZ_COMPUTE_AND_COMMIT = 2 };

typedef struct lz_launch {
  int64_t batch;  ///< It may be 0.
  int64_t tensor_count;
  const lz_address* tensors;
  /// If 0, run the kernels that do not commit, in order. If 1, run those that do, unless the program has a fault.
  /// LZ_COMPUTE_AND_COMMIT is both in turn, for a back end that declares `joins_commit`.
  int32_t commit;
  /// Null unless profiling. Then finish the work, and store the seconds that each kernel took, at its place in the
  /// list.
  double* seconds;
} lz_launch;

/// What a check found. Of several, a program keeps the one with the lowest `check`, then the first in row-major order.
typedef struct lz_fault {
  int32_t raised;
  int32_t check;
  int64_t row;
  double value;
} lz_fault;

/// Since revision 6, for a back end that has `describe`: a typical device that is not there. It plans and describes
/// programs, and takes allocations and uploads as done. The back end may refuse to open it.
enum { LZ_ABSENT_DEVICE = -1 };

typedef struct lz_options {
  int32_t index;             ///< Which of the back end's devices, or LZ_ABSENT_DEVICE.
  int32_t threads;           ///< For a back end that runs on the host; 0 if the user has not said.
  int32_t allow_tf32;        ///< Whether matrix products may round their inputs to 10 bits.
  const char* cache_folder;  ///< Where compiled kernels may be kept. It may be empty, missing or unwritable.
} lz_options;

/// What a device declares. It starts as zeros, and a limit of 0 leaves the choice to Lazuli.
typedef struct lz_device_info {
  const char* description;  ///< For people.
  uint64_t dtypes, kernels, opcodes, layouts;
  int32_t max_instructions;  ///< Fusion keeps a formula within this many, beside its loads,
  int32_t max_views;         ///< and a kernel within this many inputs and outputs.
  int64_t max_row_length;    ///< Longer rows become reductions and maps.
  /// Since revision 4, and optional. Says whether the device takes a convolution or attention kernel of a kind that it
  /// has declared. If not, Lazuli decomposes it, and may ask about the convolutions that this gives. Lazuli asks again
  /// before it changes the kernel's strides or gives it an epilogue, and leaves it as it was after a no. The answer
  /// must not depend on the views' `tensor` and `accumulate`, or on earlier calls. Null means yes to all.
  int32_t (*supports)(void* device, const lz_kernel* kernel);

  // Since revision 6.

  /// Whether `supports` is asked about each LZ_STRIDED_MATMUL too. One that it declines comes as an lz_gemm instead.
  int32_t declines_matmuls;
  /// Whether it wants the kernels sorted into waves. See lz_kernel::wave.
  int32_t runs_waves;
  /// If not 0, it wants chains in those too, with at most this many bytes of LZ_IN_CHAIN for a slice.
  int64_t max_chain_bytes;
  /// If not 0, a table's gradient of this size or more may be LZ_ON_DEMAND.
  int64_t min_on_demand_bytes;
  /// Whether it takes LZ_COMPUTE_AND_COMMIT.
  int32_t joins_commit;
} lz_device_info;

/// What a program takes at one batch size, to compute and commit.
typedef struct lz_description {
  int64_t launches;    ///< Of kernels, with the calls of libraries.
  double bytes_moved;  ///< Each element counts once for each kernel that reads it, and once for each that writes it.
  double scratch_bytes;
  const char* source;  ///< Its generated code, or null. It lasts until the next call into the back end.
} lz_description;

/// Null for success. Otherwise what went wrong, valid until the thread's next call into the back end. If it ends
/// in "out of memory", callers see ResourceExhausted.
typedef const char* lz_error;

/// A device is called from one thread at a time, though not always the same one, and work takes effect in the order of
/// the calls. Only `download` and `wait` need to finish it. No pointer that is passed in outlives its call, except
/// `kernels`, which lasts until `discard`. No exception may escape.
typedef struct lz_backend {
  int32_t abi, revision;  ///< LZ_ABI and LZ_REVISION.
  const char* name;       ///< Lower-case letters, digits, '-' and '_'. Its devices are "name:0", "name:1" and so on.

  /// An error says why there are none.
  lz_error (*count_devices)(int32_t* count);
  lz_error (*open)(const lz_options* options, lz_device_info* info, void** device);
  void (*close)(void* device);

  /// At least 4 bytes, uninitialised. An error is reported as a lack of memory.
  lz_error (*allocate)(void* device, int64_t bytes, void** memory);
  /// Work that uses the memory may still be pending. The same goes for `discard` and `close`.
  void (*release)(void* device, void* memory);
  /// Both copy at least one byte, and have finished with the host's memory when they return.
  lz_error (*upload)(void* device, lz_address to, const void* from, int64_t bytes);
  lz_error (*download)(void* device, void* to, lz_address from, int64_t bytes);

  lz_error (*compile)(void* device, const lz_kernel* const* kernels, int64_t count, void** program);
  void (*discard)(void* device, void* program);
  lz_error (*launch)(void* device, void* program, const lz_launch* launch);
  /// Finishes all work, and moves the program's fault, if it has one, into `fault`.
  lz_error (*wait)(void* device, void* program, lz_fault* fault);

  /// Since revision 6, and optional.
  lz_error (*describe)(void* device, void* program, int64_t batch, lz_description* description);
  /// Likewise. Waits until the program's last launch has written all tensors with a milestone up to this one, and
  /// need not wait for more. The host can then send those to other ranks while the device goes on.
  lz_error (*wait_for_milestone)(void* device, void* program, int32_t milestone);
} lz_backend;

/// The one symbol that a back end's library exports.
__attribute__((visibility("default"))) const lz_backend* lazuli_backend(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size)

#endif
