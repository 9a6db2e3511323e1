// What the tests share.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "lazuli/chess/nets/engine_files.h"
#include "lazuli/io/file_kind.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/graph_listing.h"
#include "lazuli/lazuli.h"

namespace lazuli::testing {

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// Ends the test unless `status` is OK.
void must(const absl::Status& status, Caller caller = Caller::current());

template <typename T>
T must(absl::StatusOr<T> result, Caller caller = Caller::current()) {
  must(result.status(), caller);
  return *std::move(result);
}

/// Checks that `text` has each of `parts`.
void check_text(std::string_view text, const std::vector<std::string>& parts, Caller caller = Caller::current());
/// Checks that `status` is an error whose message has each of `parts`.
void check_error(const absl::Status& status, const std::vector<std::string>& parts, Caller caller = Caller::current());

template <typename T>
void check_error(const absl::StatusOr<T>& result, const std::vector<std::string>& parts,
                 Caller caller = Caller::current()) {
  check_error(result.status(), parts, caller);
}

/// Checks each element to within tolerance * max(1, |expected|). Infinities and NaN must match.
void check_values(const Array& found, const std::vector<double>& expected, double tolerance = 1e-6,
                  Caller caller = Caller::current());

/// Checks that both have the same names, at least one, and compares their arrays as check_values does.
void check_arrays(const Arrays& found, const Arrays& expected, double tolerance, Caller caller = Caller::current());
/// The same for whole arrays, since an element that is a difference of large terms has no accuracy of its own:
/// |found - expected| <= tolerance * |expected| in the Euclidean norm, in which each element counts as at least 0.02.
void check_distances(const Arrays& found, const Arrays& expected, double tolerance, Caller caller = Caller::current());

int count_of(std::string_view part, std::string_view text);
/// Where `part` first stands in `text`. It ends the test if there is none, whereas the npos of `find` would compare as
/// a late position.
size_t position_of(std::string_view part, std::string_view text, Caller caller = Caller::current());

Array floats(const Shape& shape, const std::vector<float>& values);
Array ints(const Shape& shape, const std::vector<int32_t>& values);
/// Of any type, which has to hold the values.
Array array_of(DType dtype, const Shape& shape, const std::vector<Exact>& values);
/// The elements without any rounding.
std::vector<Exact> exact_values_of(const Array& array);
Array filled(const Shape& shape, float value);
/// Uniform in [low, high), and the same for the same seed.
Array random_floats(const Shape& shape, uint64_t seed, double low = -1, double high = 1);
/// In [-1, limit).
Array random_indices(const Shape& shape, uint64_t seed, int64_t limit);
Array converted(const Array& array, DType dtype);
std::vector<double> values_of(const Array& array);
/// Ends the test if both are empty.
bool same_bits(const Arrays& a, const Arrays& b);

/// One way to run a graph.
struct Setup {
  Device device;
  bool optimize = true;

  Program compile(const Graph& graph) const;
  /// The graph's outputs and, if it has a loss, each parameter's NAME.grad.
  absl::StatusOr<Arrays> evaluate(const Graph& graph, const Arrays& data = {}) const;
};

/// With two threads, whatever the machine has.
Setup on_cpu();
Setup on_reference();
/// The device that $LAZULI_TEST_DEVICE names, if any. $LAZULI_TEST_PLUGIN may name its library.
std::optional<Setup> on_chosen_device();
/// The chosen device, or else the CPU.
Setup on_any();
/// Calls `test` for the chosen device, or else for the reference and the CPU; optimised and, unless
/// $LAZULI_TEST_ONLY_OPTIMIZED is set, not.
void for_each_setup(const std::function<void(const Setup&)>& test);

/// Has a GPU that is opened meanwhile leave every matmul to its BLAS, and every convolution that it can to cuDNN.
struct PreferLibraries {
  PreferLibraries() { setenv("LAZULI_BLAS_THRESHOLD", "0", 1); }
  ~PreferLibraries() { unsetenv("LAZULI_BLAS_THRESHOLD"); }
};

/// Checks that the device passes the cases of conformance that have `cases` in their names, and that there are some.
void check_conforms(const Device& device, const char* cases);

/// A new folder that goes with this object.
class Folder {
 public:
  Folder();
  ~Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  std::filesystem::path write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

/// The names in a folder, sorted.
std::vector<std::string> files_in(const Folder& folder);
/// Ends the test if there is no such file.
std::string contents_of(const std::filesystem::path& path);

/// x [batch, inputs] and label [batch], through a hidden layer to the output "logits" and the loss "loss".
Graph small_classifier(int64_t inputs = 4, int64_t hidden = 8, int64_t classes = 3);
/// Data that it can learn: the label says which of the first `classes` inputs is largest.
Arrays classifier_data(int64_t samples, int64_t inputs = 4, int64_t classes = 3, uint64_t seed = 1);

}  // namespace lazuli::testing
