// Making and passing on absl::Status values.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <utility>

#include "lazuli/base/format.h"

namespace lazuli {

/// A status whose message is formatted.
template <typename... Args>
absl::Status error(absl::StatusCode code, const absl::FormatSpec<Args...>& format, const Args&... args) {
  return {code, formatted(format, args...)};
}

/// An InvalidArgument status whose message is formatted.
template <typename... Args>
absl::Status invalid(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::InvalidArgumentError(formatted(format, args...));
}

/// Internal: copies the payloads of an error to its reworded form. They hold the row of a bad index, and whether the
/// ranks of a Group have agreed on the error.
inline absl::Status with_payloads_of(const absl::Status& original, absl::Status reworded) {
  original.ForEachPayload([&](absl::string_view type, const absl::Cord& value) { reworded.SetPayload(type, value); });
  return reworded;
}

/// `status` with "place: " before its message. OK stays OK.
inline absl::Status within(std::string_view place, const absl::Status& status) {
  return status.ok() ? status : with_payloads_of(status, error(status.code(), "%s: %s", place, status.message()));
}

template <typename T>
absl::StatusOr<T> within(std::string_view place, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return within(place, result.status());
}

}  // namespace lazuli

/// Returns the status from the calling function, unless it is OK.
#define LZ_RETURN_IF_ERROR(...)                                                    \
  do {                                                                             \
    if (absl::Status lz_status = (__VA_ARGS__); !lz_status.ok()) return lz_status; \
  } while (false)

// These two are internal.
#define LZ_JOIN_NOW(a, b) a##b
#define LZ_JOIN(a, b) LZ_JOIN_NOW(a, b)

/// The same for a StatusOr, whose value goes to `target`, which may be a declaration. It is several statements, and a
/// line has at most one.
#define LZ_ASSIGN_OR_RETURN(target, ...)                                                  \
  auto LZ_JOIN(lz_result_, __LINE__) = (__VA_ARGS__);                                     \
  if (!LZ_JOIN(lz_result_, __LINE__).ok()) return LZ_JOIN(lz_result_, __LINE__).status(); \
  target = *std::move(LZ_JOIN(lz_result_, __LINE__)) /* NOLINT(bugprone-macro-parentheses) */
