#include "lazuli/device/runtime/fault_status.h"

#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>

#include <cmath>
#include <string>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

std::string row_text(int64_t row) { return formatted(", row %d: ", row); }

absl::Status status_of_cast(const Fault& fault, const Check& check) {
  const DType dtype = *check.cast_to;
  const std::string excess = fault.value > 0 ? "a value above " + exact_text(traits_of(dtype).highest, dtype)
                                             : "a value below " + exact_text(traits_of(dtype).lowest, dtype);
  absl::Status status = error(absl::StatusCode::kOutOfRange, "%s%s%s does not fit in %s", check.subject,
                              row_text(fault.row), std::isnan(fault.value) ? "NaN" : excess, with_article(dtype));
  if (check.rows_are_samples) set_row_payload(status, std::to_string(fault.row));
  return status;
}

}  // namespace

absl::Status status_of(const Fault& fault, const Check& check) {
  if (!check.place.empty()) {
    Check anywhere = check;
    anywhere.place.clear();
    return within("node " + quote(check.place), status_of(fault, anywhere));
  }

  if (check.cast_to) return status_of_cast(fault, check);

  if (check.index_limit == 0) {
    if (check.message) return absl::AbortedError(*check.message);
    return error(absl::StatusCode::kAborted, "%s is not finite: it is %g", check.subject, fault.value);
  }
  // An i64 index that is too large for an i32 reaches its check as the nearest one.
  const char* const beyond = fault.value == INT32_MAX ? " or more" : (fault.value == INT32_MIN ? " or less" : "");
  absl::Status status =
      error(absl::StatusCode::kOutOfRange, "%s%sindex %.0f%s is out of range; it must be 0 to %d, or -1 for absent",
            check.subject, row_text(fault.row), fault.value, beyond, check.index_limit - 1);
  if (check.rows_are_samples) set_row_payload(status, std::to_string(fault.row));
  return status;
}

absl::Status renumber_sample(const absl::Status& status, absl::FunctionRef<int64_t(int64_t row)> sample_at) {
  const auto payload = status.GetPayload(kRowPayload);
  int64_t row = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &row)) return status;

  std::string message(status.message());
  const int64_t sample = sample_at(row);
  absl::Status renumbered(status.code(),
                          message.replace(message.rfind(row_text(row)), row_text(row).size(), row_text(sample)));
  set_row_payload(renumbered, std::to_string(sample));
  return renumbered;
}

}  // namespace lazuli
