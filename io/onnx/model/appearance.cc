#include "lazuli/io/onnx/model/appearance.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <set>

namespace lazuli::onnx_import {
namespace {

/// In a tensor with fewer elements, a pattern may occur by chance.
constexpr int64_t kMinPatternSize = 9;
constexpr double kPatternTolerance = 1e-3;

bool has_element(const Array& values, absl::FunctionRef<bool(double)> test) {
  return std::ranges::any_of(std::views::iota(int64_t{0}, values.shape().elements()),
                             [&](int64_t i) { return test(values.at(i)); });
}

/// The distinct values. The search stops once it has found more than `limit`.
std::set<double> distinct_values(const Array& values, size_t limit) {
  std::set<double> found;
  for (int64_t i = 0; i < values.shape().elements() && found.size() <= limit; ++i) found.insert(values.at(i));
  return found;
}

bool has_few_values(const Array& values) {
  constexpr int64_t kMaxValues = 16;
  const int64_t count = std::ssize(distinct_values(values, kMaxValues));
  return count <= kMaxValues && 3 * count <= values.shape().elements();
}

bool has_many_zeros(const Array& values) {
  const int64_t count = values.shape().elements();
  int64_t zeros = 0;
  for (int64_t i = 0; i < count; ++i) zeros += values.at(i) == 0 ? 1 : 0;
  return 4 * zeros >= count;
}

/// Whether the last two axes form square matrices of at least 3 x 3.
bool ends_in_squares(const Shape& shape) {
  return shape.rank() >= 2 && last_size(shape) > 2 && last_size(shape) == shape[shape.rank() - 2];
}

bool is_symmetric(const Array& values) {
  if (!ends_in_squares(values.shape())) return false;
  const int64_t side = last_size(values.shape());
  for (int64_t i = 0; i < values.shape().elements(); ++i) {
    const int64_t row = i / side % side;
    const int64_t column = i % side;
    const int64_t matrix_start = i - (row * side + column);
    const double mirrored = values.at(matrix_start + column * side + row);
    if (std::abs(values.at(i) - mirrored) > kPatternTolerance * std::abs(mirrored)) return false;
  }
  return true;
}

/// The rows or the columns of a tensor, seen as a matrix whose rows are its first axis.
struct Lines {
  const Array* values;
  int64_t count;
  int64_t length;
  bool are_columns;

  double at(int64_t line, int64_t i) const { return values->at(are_columns ? i * count + line : line * length + i); }
};

bool sum_to_one(const Lines& lines) {
  for (int64_t line = 0; line < lines.count; ++line) {
    double total = 0;
    for (int64_t i = 0; i < lines.length; ++i) total += lines.at(line, i);
    if (std::abs(total - 1) > kPatternTolerance) return false;
  }
  return lines.length > 2;
}

/// A sinusoid of frequency f satisfies x[i - 1] + x[i + 1] = c * x[i] with c = 2 cos f, whatever its phase and
/// amplitude. This fits c to a line by least squares, and returns it if the fit is close.
std::optional<double> sinusoid_coefficient(const Lines& lines, int64_t line) {
  // With y[i] = x[i - 1] + x[i + 1], these are the dot products x·x, x·y and y·y.
  double xx = 0;
  double xy = 0;
  double yy = 0;
  for (int64_t i = 1; i + 1 < lines.length; ++i) {
    const double x = lines.at(line, i);
    const double y = lines.at(line, i - 1) + lines.at(line, i + 1);
    xx += x * x;
    xy += x * y;
    yy += y * y;
  }
  if (xx == 0) return std::nullopt;

  const double squared_error = yy - xy * xy / xx;
  return squared_error < kPatternTolerance * xx ? std::optional(xy / xx) : std::nullopt;
}

/// Whether the lines are sinusoids of different frequencies, as in the basis of a Fourier or cosine transform. The
/// first line of such a basis may be constant or 0, so this looks at the second and the third.
bool are_sinusoids(const Lines& lines) {
  if (lines.count < 3 || lines.length < 5) return false;
  const std::optional<double> second = sinusoid_coefficient(lines, 1);
  const std::optional<double> third = sinusoid_coefficient(lines, 2);
  if (!second || !third) return false;

  // At low frequencies all coefficients are close to 2, so the tolerance is relative to the distance from 2.
  const double tolerance = kPatternTolerance * (2 - std::abs(*third)) + 1e-7;
  return std::abs(*second - *third) > tolerance;
}

}  // namespace

bool is_vector(const Array& values) {
  return values.shape().rank() > 0 &&
         std::ranges::count_if(values.shape().sizes(), [](int64_t size) { return size > 1; }) <= 1;
}

bool looks_like_mask(const Array& values) {
  if (has_element(values, [](double value) { return value <= -100 || value >= 1e4 || std::isnan(value); })) return true;

  // A milder mask has only two values: 0, and a clearly negative one.
  const std::set<double> levels = distinct_values(values, 2);
  return levels.size() == 2 && *levels.begin() <= -10 && *levels.rbegin() == 0;
}

bool looks_like_adjacency(const Array& values) {
  return ends_in_squares(values.shape()) && !has_element(values, [](double value) { return value < 0; }) &&
         has_element(values, [](double value) { return value == 0; }) && !is_uniform(values);
}

bool looks_like_sines(const Array& values) {
  return !has_element(values, [](double value) { return std::abs(value) > 1; }) &&
         has_element(values, [](double value) { return value == 1; }) &&
         has_element(values, [](double value) { return value != std::trunc(value); });
}

bool looks_constructed(const Array& values) {
  const Shape& shape = values.shape();
  if (shape.rank() < 2 || shape.elements() < kMinPatternSize || is_uniform(values)) return false;
  if (has_few_values(values) || has_many_zeros(values) || is_symmetric(values)) return true;

  const int64_t width = shape.elements() / shape[0];
  const Lines rows = {&values, shape[0], width, /*are_columns=*/false};
  const Lines columns = {&values, width, shape[0], /*are_columns=*/true};
  return sum_to_one(rows) || sum_to_one(columns) || are_sinusoids(rows) || are_sinusoids(columns);
}

}  // namespace lazuli::onnx_import
