#include "lazuli/executor/commands/svg_charts.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

namespace lazuli::executor {
namespace {

constexpr int kPageWidth = 860;
constexpr int kPlotLeft = 80;
constexpr int kPlotRight = 820;
constexpr int kLineHeight = 20;
/// Okabe and Ito's, which stay distinct for the colour-blind.
constexpr std::array kColors = {"#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"};

/// Escapes text for XML. It goes through JSON's escaping first, which replaces the control characters and the broken
/// UTF-8 that XML cannot hold.
std::string xml_text(const std::string& text) {
  const std::string quoted = nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return absl::StrReplaceAll(quoted.substr(1, quoted.size() - 2), {{"&", "&amp;"},
                                                                   {"<", "&lt;"},
                                                                   {">", "&gt;"},
                                                                   {"\\\"", "\""},
                                                                   {"\\\\", "\\"},
                                                                   {"\uFFFE", "\uFFFD"},
                                                                   {"\uFFFF", "\uFFFD"}});
}

void average_neighbours(std::vector<Curve::Point>& points) {
  constexpr size_t kMaxPoints = 400;
  if (points.size() <= kMaxPoints) return;
  std::vector<Curve::Point> means(kMaxPoints);
  for (size_t i = 0; i < kMaxPoints; ++i) {
    const size_t begin = i * points.size() / kMaxPoints;
    const size_t end = (i + 1) * points.size() / kMaxPoints;
    for (size_t j = begin; j < end; ++j) {
      means[i].step += points[j].step / static_cast<double>(end - begin);
      means[i].value += points[j].value / static_cast<double>(end - begin);
    }
  }
  points = std::move(means);
}

struct Axis {
  double low = INFINITY;
  double high = -low;
  bool logarithmic = false;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }

  /// Leaves some room around the values, so that there is a range even for one.
  void widen() {
    if (logarithmic) {
      low /= 1.1;
      high *= 1.1;
      return;
    }

    const double room = std::max({0.04 * (high - low), 1e-4 * std::abs(high), 1e-30});
    low = low == 0 ? 0 : low - room;
    high += room;
  }

  /// The coordinate of `value`, on an axis whose ends are drawn at `at_low` and `at_high`.
  double pixel(double value, double at_low, double at_high) const {
    const double fraction = logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
    return std::lerp(at_low, at_high, fraction);
  }

  /// Round numbers within the range.
  std::vector<double> ticks() const {
    std::vector<double> all;
    if (logarithmic) {
      // Mark powers of ten, and skip some if there are many. Within fewer than three decades, mark 2 and 5 times each.
      const double decades = std::log10(high / low);
      for (auto power = static_cast<int>(std::floor(std::log10(low))); power <= std::log10(high);
           power += 1 + static_cast<int>(decades / 8)) {
        for (const int digit : {1, 2, 5}) {
          if (digit == 1 || decades < 3) all.push_back(digit * std::pow(10, power));
        }
      }
    } else {
      // Aim for about seven gaps, and round the gap up to 2, 5 or 10 times a power of ten.
      const double rough = (high - low) / 7;
      const double unit = std::pow(10, std::floor(std::log10(rough)));
      const double gap = unit * (rough > 5 * unit ? 10 : rough > 2 * unit ? 5 : 2);
      for (int i = 0; i <= 8; ++i) all.push_back((std::floor(low / gap) + i) * gap);
    }
    std::erase_if(all, [&](double tick) { return tick < low || tick > high; });
    return all;
  }
};

Axis value_axis(const Chart& chart) {
  Axis axis;
  for (const Curve& curve : chart.curves) {
    for (const Curve::Point& point : curve.points) axis.include(point.value);
  }
  if (chart.starts_at_zero || axis.low > axis.high) axis.include(0);
  axis.logarithmic = axis.low > 1e-30 && axis.high > 5 * axis.low;
  axis.widen();
  return axis;
}

void draw_chart(const Chart& chart, const Axis& steps, int top, int bottom, std::string& svg) {
  const Axis values = value_axis(chart);
  absl::StrAppendFormat(&svg, "<text x='%d' y='%d' font-weight='bold'>%s</text>\n", kPlotLeft, top - 8,
                        xml_text(chart.title));
  for (const double tick : values.ticks()) {
    const double y = values.pixel(tick, bottom, top);
    absl::StrAppendFormat(&svg,
                          "<path d='M%d %.1fH%d' stroke='#ddd'/><text x='%d' y='%.1f' text-anchor='end'>%.7g</text>\n",
                          kPlotLeft, y, kPlotRight, kPlotLeft - 6, y + 4, tick);
  }
  for (const double tick : steps.ticks()) {
    if (tick != std::round(tick)) continue;
    const double x = steps.pixel(tick, kPlotLeft, kPlotRight);
    absl::StrAppendFormat(
        &svg, "<path d='M%.1f %dV%d' stroke='#ddd'/><text x='%.1f' y='%d' text-anchor='middle'>%.9g</text>\n", x, top,
        bottom, x, bottom + 16, tick);
  }
  for (const Curve& curve : chart.curves) {
    const char* const color = kColors[curve.run % kColors.size()];
    std::string line;
    for (const auto [step, value] : curve.points) {
      const double x = steps.pixel(step, kPlotLeft, kPlotRight);
      const double y = values.pixel(value, bottom, top);
      absl::StrAppendFormat(&line, "%.1f,%.1f ", x, y);
      if (curve.points.size() <= 50)
        absl::StrAppendFormat(&svg, "<circle cx='%.1f' cy='%.1f' r='2.5' fill='%s'/>\n", x, y, color);
    }
    if (line.empty()) continue;
    absl::StrAppendFormat(&svg, "<polyline points='%s' fill='none' stroke='%s' stroke-width='1.5'%s/>\n", line, color,
                          curve.dashed ? " stroke-dasharray='6 4'" : "");
  }
}

}  // namespace

std::string draw_charts(const std::vector<std::string>& runs, std::vector<Chart> charts) {
  Axis steps = {0, 1};
  for (Chart& chart : charts) {
    for (Curve& curve : chart.curves) {
      if (!curve.points.empty()) steps.include(curve.points.back().step);
      average_neighbours(curve.points);
    }
  }
  std::string svg;
  int y = 0;
  for (size_t run = 0; run < runs.size(); ++run) {
    y += kLineHeight;
    absl::StrAppendFormat(&svg, "<path d='M%d %dh24' stroke='%s' stroke-width='3'/><text x='%d' y='%d'>%s</text>\n",
                          kPlotLeft, y - 4, kColors[run % kColors.size()], kPlotLeft + 32, y, xml_text(runs[run]));
  }
  for (const Chart& chart : charts) {
    const int top = y + 2 * kLineHeight;
    const int bottom = top + (&chart == charts.data() ? 320 : 130);
    draw_chart(chart, steps, top, bottom, svg);
    y = bottom + kLineHeight;
  }
  return absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='13'>\n"
      "<rect width='100%%' height='100%%' fill='white'/>\n%s<text x='%d' y='%d' "
      "text-anchor='middle'>step</text>\n</svg>\n",
      kPageWidth, y + 2 * kLineHeight, svg, (kPlotLeft + kPlotRight) / 2, y + kLineHeight);
}

}  // namespace lazuli::executor
