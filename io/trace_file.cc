#include "lazuli/io/trace_file.h"

#include <algorithm>
#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/json.h"

namespace lazuli {

absl::Status save_trace(const std::filesystem::path& path, const Profile& profile) {
  const std::vector<Profile::Event> events = profile.events();
  const std::vector<Profile::Entry> entries = profile.entries();  // Second, so that it covers the events.
  const auto nanoseconds = [](double seconds) { return std::round(seconds * 1e9); };

  Json slices = Json::array();
  double last_end = 0;
  for (const Profile::Event& event : events) {
    // Perfetto drops slices that partly overlap, as those of two threads or two clocks can.
    const double start = std::max(nanoseconds(event.start), last_end);
    last_end = start + nanoseconds(event.seconds);
    const Profile::Entry& entry = entries[event.entry];
    slices.push_back(
        {{"name", entry.kernel},
         {"ph", "X"},
         {"pid", 1},
         {"tid", 1},
         {"ts", start / 1e3},
         {"dur", (last_end - start) / 1e3},
         {"args", {{"operations", entry.operations}, {"tensors", entry.tensors}, {"batch", event.batch}}}});
  }
  LZ_ASSIGN_OR_RETURN(const std::string text, json_text({{"traceEvents", std::move(slices)}}));
  return write_file(path, text);
}

}  // namespace lazuli
