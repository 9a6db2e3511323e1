#include "lazuli/device/runtime/profile.h"

#include <algorithm>
#include <functional>

#include "lazuli/base/format.h"

namespace lazuli {

std::vector<Profile::Entry> Profile::entries() const {
  const std::scoped_lock lock(mutex_);
  return entries_;
}

std::vector<Profile::Event> Profile::events() const {
  const std::scoped_lock lock(mutex_);
  return events_;
}

std::string Profile::table() const {
  std::vector<Entry> sorted = entries();
  std::erase_if(sorted, [](const Entry& entry) { return entry.runs == 0; });
  std::ranges::stable_sort(sorted, std::greater(), &Entry::seconds);
  double total = 0;
  for (const Entry& entry : sorted) total += entry.seconds;

  const auto ratio = [](double amount, double unit) { return unit > 0 ? amount / unit : 0; };
  std::string text = " share     runs  ms a run  MB a run     GB/s  GFLOP/s  kernel\n";
  for (const auto& [kernel, operations, tensors, runs, seconds, bytes, flops] : sorted) {
    text += formatted("%5.1f%% %8d %9.4f %9.3f %8.1f %8.1f  %s%s%s%s%s\n", 100 * ratio(seconds, total), runs,
                      1e3 * ratio(seconds, runs), 1e-6 * ratio(bytes, runs), 1e-9 * ratio(bytes, seconds),
                      1e-9 * ratio(flops, seconds), kernel, operations.empty() ? "" : " for ", operations,
                      tensors.empty() ? "" : ": ", tensors);
  }
  return text + formatted("%.4g ms in kernels\n", 1e3 * total);
}

}  // namespace lazuli
