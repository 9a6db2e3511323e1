#include "lazuli/executor/commands/parameter_report.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <set>

namespace lazuli::executor {
namespace {

using ParameterNames = std::vector<std::string>;

/// "layer.11.weight" as "layer.*.weight", which is a pattern that matches it.
std::string with_numbers_starred(const std::string& name) {
  std::string pattern;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool continues_number = i > 0 && absl::ascii_isdigit(name[i - 1]);
    if (!absl::ascii_isdigit(name[i])) {
      pattern += name[i];
    } else if (!continues_number) {
      pattern += '*';
    }
  }
  return pattern;
}

/// Lists a few names in full. In a long list, names that differ only in their numbers, as the layers of a deep net do,
/// share one entry with a count.
std::vector<std::string> entries_for(const ParameterNames& names) {
  constexpr size_t kMaxInFull = 24;
  std::map<std::string, int> counts;
  for (const std::string& name : names) ++counts[with_numbers_starred(name)];
  std::vector<std::string> entries;
  for (const std::string& name : names) {
    const std::string pattern = with_numbers_starred(name);
    if (names.size() <= kMaxInFull || counts[pattern] == 1) {
      entries.push_back(printable(name));
    } else if (counts[pattern] > 1) {
      // Setting the count to 0 skips the pattern's other names.
      entries.push_back(absl::StrFormat("%s (%d)", printable(pattern), std::exchange(counts[pattern], 0)));
    }
  }
  return entries;
}

/// Prints `heading`, and then the names, in lines of a terminal's width.
void print_names(const std::string& heading, const ParameterNames& names) {
  constexpr size_t kWidth = 120;
  std::string line = heading + ':';
  const std::vector<std::string> entries = entries_for(names);
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string entry = entries[i] + (i + 1 < entries.size() ? "," : "");
    if (line.size() + 1 + entry.size() > kWidth) absl::FPrintF(stderr, "%s\n", std::exchange(line, " "));
    line += ' ' + entry;
  }
  absl::FPrintF(stderr, "%s\n", line);
}

const char* flag_of(const ParameterSettings& settings) {
  if (settings.frozen) return *settings.frozen ? "--freeze" : "--unfreeze";
  if (settings.rate_factor) return "--lr-factor";
  return settings.weight_decay ? "--weight-decay" : "--clamp";
}

std::string counted_parameters(size_t count) { return absl::StrFormat("%d parameter%s", count, count == 1 ? "" : "s"); }

}  // namespace

void report_parameters(const Trainer& trainer) {
  const std::vector<ParameterSettings>& settings = trainer.options().settings;
  // The trainer has made the same choice, so this cannot fail.
  const ParameterChoice choice = choose_parameters(trainer.graph(), trainer.options()).value();
  if (settings.empty() && choice.doubtful.empty()) return;

  const std::set<std::string> trained(choice.trained.begin(), choice.trained.end());
  for (size_t entry = 0; entry < settings.size(); ++entry) {
    const ParameterNames& names = choice.matches[entry];
    if (names.empty()) continue;
    std::string heading = absl::StrFormat("%s %s matches %s", flag_of(settings[entry]), quote(settings[entry].pattern),
                                          counted_parameters(names.size()));
    const auto idle = std::ranges::count_if(names, [&](const std::string& name) { return !trained.contains(name); });
    if (settings[entry].frozen != true && idle > 0) heading += absl::StrFormat(" (%d frozen)", idle);
    print_names(heading, names);
  }
  if (!choice.doubtful.empty()) {
    print_names(absl::StrFormat("%s in doubt, and frozen unless --unfreeze PATTERN adds them",
                                counted_parameters(choice.doubtful.size())),
                choice.doubtful);
  }
  absl::FPrintF(stderr, "training %d of %s\n", trained.size(), counted_parameters(trainer.graph().parameters().size()));
}

}  // namespace lazuli::executor
