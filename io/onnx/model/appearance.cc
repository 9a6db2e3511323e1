#include "lazuli/io/onnx/model/appearance.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <set>

namespace lazuli::onnx_import {
namespace {

/// In a smaller tensor, a pattern may be chance.
constexpr int64_t kLeastPatternSize = 9;
constexpr double kPatternTolerance = 1e-3;

bool has_element(const Array& values, absl::FunctionRef<bool(double)> test) {
  return std::ranges::any_of(std::views::iota(int64_t{0}, values.shape().elements()),
                             [&](int64_t i) { return test(values.at(i)); });
}

/// The distinct values, or the first `most` + 1 of them.
std::set<double> distinct_values(const Array& values, size_t most) {
  std::set<double> found;
  for (int64_t i = 0; i < values.shape().elements() && found.size() <= most; ++i) found.insert(values.at(i));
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

bool ends_in_squares(const Shape& shape) {
  return shape.rank() >= 2 && last_size(shape) > 2 && last_size(shape) == shape[shape.rank() - 2];
}

bool is_symmetric(const Array& values) {
  if (!ends_in_squares(values.shape())) return false;
  const int64_t side = last_size(values.shape());
  for (int64_t i = 0; i < values.shape().elements(); ++i) {
    const int64_t row = i / side % side;
    const int64_t column = i % side;
    const double mirrored = values.at(i + (column - row) * (side - 1));
    if (std::abs(values.at(i) - mirrored) > kPatternTolerance * std::abs(mirrored)) return false;
  }
  return true;
}

/// The rows or the columns of a tensor that is seen as a matrix.
struct Lines {
  const Array* values;
  int64_t count;
  int64_t length;
  bool are_columns;

  double at(int64_t line, int64_t place) const {
    return values->at(are_columns ? place * count + line : line * length + place);
  }
};

bool are_averages(const Lines& lines) {
  for (int64_t line = 0; line < lines.count; ++line) {
    double total = 0;
    for (int64_t place = 0; place < lines.length; ++place) total += lines.at(line, place);
    if (std::abs(total - 1) > kPatternTolerance) return false;
  }
  return lines.length > 2;
}

/// In a wave of frequency f, the two neighbours of each element sum to 2 cos f times it. This is that factor.
std::optional<double> wave_factor(const Lines& lines, int64_t line) {
  double own = 0;
  double mixed = 0;
  double around = 0;
  for (int64_t place = 1; place + 1 < lines.length; ++place) {
    const double element = lines.at(line, place);
    const double neighbours = lines.at(line, place - 1) + lines.at(line, place + 1);
    own += element * element;
    mixed += element * neighbours;
    around += neighbours * neighbours;
  }
  if (own == 0) return std::nullopt;
  const double squared_error = around - mixed * mixed / own;
  return squared_error < kPatternTolerance * own ? std::optional(mixed / own) : std::nullopt;
}

/// As in the basis of a Fourier or cosine transform, whose first line may be constant or 0.
bool are_waves(const Lines& lines) {
  if (lines.count < 3 || lines.length < 5) return false;
  const std::optional<double> second = wave_factor(lines, 1);
  const std::optional<double> third = wave_factor(lines, 2);
  return second && third && std::abs(*second - *third) > kPatternTolerance * (2 - std::abs(*third)) + 1e-7;
}

}  // namespace

bool is_vector(const Array& values) {
  return values.shape().rank() > 0 &&
         std::ranges::count_if(values.shape().sizes(), [](int64_t size) { return size > 1; }) <= 1;
}

bool looks_like_mask(const Array& values) {
  if (has_element(values, [](double value) { return value <= -100 || value >= 1e4 || std::isnan(value); })) return true;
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
  if (shape.rank() < 2 || shape.elements() < kLeastPatternSize || is_uniform(values)) return false;
  if (has_few_values(values) || has_many_zeros(values) || is_symmetric(values)) return true;
  const int64_t width = shape.elements() / shape[0];
  const Lines rows = {&values, shape[0], width, /*are_columns=*/false};
  const Lines columns = {&values, width, shape[0], /*are_columns=*/true};
  return are_averages(rows) || are_averages(columns) || are_waves(rows) || are_waves(columns);
}

}  // namespace lazuli::onnx_import
