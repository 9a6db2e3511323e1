// Compiling a graph and running it.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/compiler/parameters.h"
#include "lazuli/device/runtime/buffer.h"
#include "lazuli/device/runtime/device.h"
#include "lazuli/device/tensor/array.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

class CompiledProgram;

struct CompileOptions {
  /// The names of the tensors to compute. By default, the graph's outputs.
  std::optional<std::vector<std::string>> outputs;
  /// If false, the DeviceOperations run one by one, with no rewriting, fusion or reuse of memory.
  bool optimize = true;
  /// In training mode dropout is active, and batch normalisation uses the statistics of the batch. Only a Trainer
  /// updates the running statistics.
  bool training = false;
  /// With kBf16, large matmuls and convolutions may round their inputs to that, and still sum in f32. They do so on a
  /// device that has instructions for it.
  DType precision = DType::kF32;
};

/// What decides a run's random values, together with the node that draws them.
struct RandomKey {
  uint64_t seed = 0;
  /// A Trainer passes the number of steps that it has made.
  int64_t step = 0;
  /// If the run is a part of a larger batch, this is the index of its first sample in that batch.
  int64_t first_sample = 0;
};

/// The bytes that a program holds on its device once it has run. They are doubles, so that no batch size overflows
/// them.
struct MemoryUse {
  /// All of its Parameters, which other programs may share.
  double parameters = 0;
  /// Program::state(), such as an optimiser's moments.
  double state = 0;
  /// Outputs, gradients, intermediate values, and new values that wait for the commit.
  double working = 0;
  /// What inference derives from the parameters, such as filters in another layout.
  double derived_weights = 0;
  /// Copies of weights in the layout that the back end's GEMM reads.
  double packed_weights = 0;
  /// Each thread's tiles, buffers and sums. A plug-in does not report its own, nor its packed weights.
  double scratch = 0;
  /// The device's copy of the inputs, unless it reads them in place.
  double inputs = 0;

  double total() const { return parameters + state + working + derived_weights + packed_weights + scratch + inputs; }
};

/// Elements of any type that lie side by side, as in a vector or a span.
template <typename Values>
concept ElementRange = std::ranges::contiguous_range<Values> && Element<std::ranges::range_value_t<Values>>;

/// A graph compiled for a device, for all sizes of its free dimensions. One thread uses a Program at a time; separate
/// programs can run on separate threads. Once its largest batch has run, binding, running and reading into a span
/// allocate nothing.
///
/// Other free dimensions cost a little planning at each new size. All sizes share the weights and the working memory,
/// and the plans of the most recent ones are kept.
class Program {
 public:
  /// Compiles with parameters of its own, which Parameters::create makes from seed 0.
  static absl::StatusOr<Program> compile(const Graph& graph, const Device& device, const CompileOptions& options = {});
  /// Compiles on shared `parameters`, among which the graph's are found by name.
  static absl::StatusOr<Program> compile(const Graph& graph, const Parameters& parameters,
                                         const CompileOptions& options = {});

  Program(Program&& other) noexcept;
  Program& operator=(Program&& other) noexcept;
  ~Program();

  /// The inputs that the outputs depend on. These have to be bound; binding the graph's others does no harm.
  const std::vector<NamedType>& inputs() const;
  const std::vector<NamedType>& outputs() const;
  const Parameters& parameters() const;
  /// What this program alone keeps from run to run, such as an optimiser's moments.
  const Parameters& state() const;

  /// Binds the caller's memory, which every run reads until the input is bound anew. The CPU reads it in place.
  /// The number of values decides the size of the input's one free axis. Integers of another type, f32 for a float of
  /// 16 bits, and a narrow type for one that holds it, are converted in each run. A value that does not fit fails the
  /// run.
  absl::Status bind(std::string_view input, std::span<const float> values);
  absl::Status bind(std::string_view input, std::span<const double> values);
  absl::Status bind(std::string_view input, std::span<const int32_t> values);
  template <ElementRange Values>
  absl::Status bind(std::string_view input, const Values& values) {
    return bind_span(input, std::span(values), nullptr);
  }
  /// For an input with several free axes.
  template <ElementRange Values>
  absl::Status bind(std::string_view input, const Values& values, const Shape& shape) {
    return bind_span(input, std::span(values), &shape);
  }
  /// A temporary vector would be destroyed before the run.
  template <Element T>
  absl::Status bind(std::string_view input, std::vector<T>&& values, const Shape& shape = {}) = delete;
  /// These two keep the values alive while they are bound.
  absl::Status bind(std::string_view input, const Array& values);
  absl::Status bind(std::string_view input, const Buffer& values);
  /// Binds each input to the array of its name. Optional inputs that `data` lacks get their defaults.
  absl::Status bind(const Arrays& data);

  /// Starts to copy what is bound to `input` to the device, so that the next run does not have to. Between launch()
  /// and wait(), binding and uploading the next batch overlaps with the work on this one.
  absl::Status upload(std::string_view input);

  /// Sets the key for all later runs. The same key gives the same random values on every device. Until it is
  /// called, each run of inference draws new ones.
  void set_random_key(const RandomKey& key);

  /// Forgets the state that Graph::set_state has declared, so that the next run starts from zeros again.
  void reset();

  /// Computes the outputs. After an error no parameter or state has changed, and the program can run again.
  absl::Status run();
  /// The two halves of run(). Between them the device may still be working, but it has finished with the host's memory.
  absl::Status launch();
  absl::Status wait();

  /// An output of the last run.
  absl::StatusOr<Array> read(std::string_view output);
  /// Copies an output into memory of exactly its size. It converts as bind() does.
  absl::Status read(std::string_view output, std::span<float> values);
  absl::Status read(std::string_view output, std::span<double> values);
  absl::Status read(std::string_view output, std::span<int32_t> values);
  template <ElementRange Values>
  absl::Status read(std::string_view output, Values&& values) {
    return read_bytes(output, kDTypeOf<std::ranges::range_value_t<Values>>, std::as_writable_bytes(std::span(values)));
  }

  /// Listings for people: the DeviceOperations, one on each line, and the fused kernels that they have become. With
  /// free dimensions, these and memory_use() are for the sizes of the last run.
  std::string list_operations() const;
  std::string list_kernels() const;
  /// How much memory a run at this batch size takes.
  MemoryUse memory_use(int64_t batch) const;

 private:
  friend class CompiledProgram;
  explicit Program(std::unique_ptr<CompiledProgram> compiled);

  template <typename T, size_t kExtent>
  absl::Status bind_span(std::string_view input, std::span<T, kExtent> values, const Shape* shape) {
    return bind_bytes(input, kDTypeOf<std::remove_const_t<T>>, std::as_bytes(values), shape);
  }
  absl::Status bind_bytes(std::string_view input, DType dtype, std::span<const std::byte> bytes, const Shape* shape);
  absl::Status read_bytes(std::string_view output, DType dtype, std::span<std::byte> bytes);

  std::unique_ptr<CompiledProgram> compiled_;
};

}  // namespace lazuli
