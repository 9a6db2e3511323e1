#include "lazuli/chess/filter.h"

#include "lazuli/base/format.h"

namespace lazuli::chess {

std::string name_of(const FilterRules& rules) {
  if (rules == FilterRules::quiet()) return Filter().name;
  std::string name;
  for (const FilterSetting& setting : kFilterSettings) {
    const auto describe = [&]<typename T>(T FilterRules::* member) {
      if (rules.*member == FilterRules().*member) return;
      name += formatted("%s%s", name.empty() ? "" : ", ", setting.name);
      if constexpr (std::is_same_v<T, int>) name += formatted(" %d", rules.*member);
    };
    std::visit(describe, setting.member);
  }
  return name;
}

}  // namespace lazuli::chess
