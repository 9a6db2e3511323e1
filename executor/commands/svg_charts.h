// Line charts over the steps of a run, one above another.
#pragma once

#include <string>
#include <vector>

namespace lazuli::executor {

struct Curve {
  struct Point {
    double step = 0;
    double value = 0;
  };

  /// Which name of the legend it belongs to. That decides its colour.
  size_t run = 0;
  bool dashed = false;
  /// Finite, and by rising step. If there are more than can be seen, neighbours are averaged.
  std::vector<Point> points;
};

struct Chart {
  std::string title;
  std::vector<Curve> curves;
  /// Otherwise the axis fits the values, and is logarithmic if they are positive and far apart.
  bool starts_at_zero = false;
};

/// Returns an SVG document. Names and titles may hold any bytes, and are escaped.
std::string draw_charts(const std::vector<std::string>& runs, std::vector<Chart> charts);

}  // namespace lazuli::executor
