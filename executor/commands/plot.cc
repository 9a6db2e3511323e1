#include <absl/strings/ascii.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>

#include "lazuli/executor/commands/commands.h"
#include "lazuli/executor/commands/svg_charts.h"

namespace lazuli::executor {
namespace {

/// The points of each curve, by its key in the log's lines.
using Series = std::map<std::string, std::vector<Curve::Point>>;

absl::StatusOr<Series> read_log(const std::string& path) {
  constexpr double kLargest = 1e100;
  std::ifstream file(path);
  Series series;
  int64_t number = 0;
  for (std::string line; std::getline(file, line);) {
    ++number;
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    nlohmann::json entry = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (entry.is_discarded() && file.eof() && !series.empty()) break;  // The run is writing it.
    if (!entry.contains("step") || !entry.contains("loss") || !(entry["step"] >= 0 && entry["step"] < kLargest))
      return invalid(R"(%s: line %d: expected a JSON object with "step" and "loss")", path, number);

    if (entry.contains("mean_loss")) entry["loss"] = entry["mean_loss"];
    for (const char* key : {"loss", "validation_loss", "rate", "samples_per_second"}) {
      if (entry[key].is_number())
        series[key].push_back({entry["step"], std::clamp(entry[key].get<double>(), -kLargest, kLargest)});
    }
  }

  if (!file.eof()) return absl::UnavailableError(path + ": cannot read: " + std::generic_category().message(errno));
  if (series.empty()) absl::FPrintF(stderr, "%s has no steps yet\n", path);
  for (auto& [key, points] : series) std::ranges::stable_sort(points, {}, &Curve::Point::step);
  return series;
}

}  // namespace

absl::Status plot(const PlotFlags& flags) {
  const bool is_chart = kind_of_file(flags.out) == FileKind::kSvg;
  const Output out = {"--out", flags.out, OutputFormat::kSvg, FileKind::kSvg, flags.overwrite || is_chart};
  LZ_RETURN_IF_ERROR(check_output(out, flags.logs));

  Chart losses = {.title = "Training loss, and validation loss (dashed)"};
  Chart rates = {.title = "Rate", .starts_at_zero = true};
  Chart speeds = {.title = "Samples a second", .starts_at_zero = true};
  for (size_t run = 0; run < flags.logs.size(); ++run) {
    LZ_ASSIGN_OR_RETURN(Series series, read_log(flags.logs[run]));
    losses.curves.push_back({.run = run, .points = std::move(series["loss"])});
    losses.curves.push_back({.run = run, .dashed = true, .points = std::move(series["validation_loss"])});
    rates.curves.push_back({.run = run, .points = std::move(series["rate"])});
    speeds.curves.push_back({.run = run, .points = std::move(series["samples_per_second"])});
  }

  const std::string svg = draw_charts(flags.logs, {losses, rates, speeds});
  if (!flags.out.empty()) return write_output(out, [&] { return write_file(flags.out, svg); });
  absl::PrintF("%s", svg);
  return absl::OkStatus();
}

}  // namespace lazuli::executor
