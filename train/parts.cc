#include "lazuli/train/parts.h"

#include <algorithm>

#include "lazuli/device/fault_status.h"
#include "lazuli/device/status.h"

namespace lazuli {

absl::Status run_in_parts(Program& program, const DataSet& data, int64_t batch, uint64_t seed,
                          absl::FunctionRef<absl::Status(const Part&)> collect) {
  const int64_t samples = data.samples().value_or(0);
  const auto bind = [&](const std::string& input, const Array& values) { return program.bind(input, values); };
  Part part;
  do {
    const int64_t size = batch == 0 ? samples : std::min(batch, samples - part.end);
    part = {part.end, part.end + size, size == samples ? 1 : static_cast<double>(size) / static_cast<double>(samples)};
    LZ_RETURN_IF_ERROR(data.bind_range(part.begin, part.end, bind));
    program.set_random_key({.seed = seed, .first_sample = part.begin});
    LZ_RETURN_IF_ERROR(renumber_sample(program.run(), [&](int64_t row) { return part.begin + row; }));
    LZ_RETURN_IF_ERROR(collect(part));
  } while (part.end < samples);
  return absl::OkStatus();
}

}  // namespace lazuli
