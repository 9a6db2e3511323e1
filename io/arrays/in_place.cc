#include "lazuli/io/arrays/in_place.h"

#include <algorithm>

#include "lazuli/base/file_bytes.h"
#include "lazuli/base/status.h"
#include "lazuli/device/kernel/plan.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/io/files/spool.h"

namespace lazuli {
namespace {

bool is_mapped(const StoredTensor& tensor) { return FileBytes::mapped_behind(tensor.owner) != nullptr; }

/// Whether the tensor's bytes are those that an Array of the nearest type would have.
bool has_layout_of_array(const StoredTensor& tensor) {
  const DType own = nearest_dtype(tensor.type);
  if (!is_stored_as(tensor.type, own) || tensor.column_major) return false;
  return own != DType::kBool || std::ranges::all_of(tensor.bytes, [](char byte) { return byte == 0 || byte == 1; });
}

absl::StatusOr<Array> view_of(const StoredTensor& tensor) {
  return Array::view({nearest_dtype(tensor.type), tensor.shape}, std::as_bytes(std::span(tensor.bytes)), tensor.owner);
}

absl::StatusOr<Array> convert_into_spool(const StoredTensor& tensor, DType dtype, FileBytes::Access access) {
  Spool spool;
  LZ_RETURN_IF_ERROR(spool.open());
  LZ_RETURN_IF_ERROR(convert_in_pieces(tensor, dtype, [&](std::string_view piece) { return spool.append(piece); }));
  LZ_ASSIGN_OR_RETURN(platform::Mapping mapping, spool.map(access));
  const auto owner = std::make_shared<const platform::Mapping>(std::move(mapping));
  return Array::view({dtype, tensor.shape}, owner->bytes(), owner);
}

/// Converts into a temporary file. Memory serves for a small tensor, and where there is no room for such a file.
absl::StatusOr<Array> convert_outside_memory(const StoredTensor& tensor, DType dtype, FileBytes::Access access) {
  constexpr int64_t kMinSpooledBytes = 1 << 20;
  if (std::ssize(tensor.bytes) >= kMinSpooledBytes) {
    absl::StatusOr<Array> spooled = convert_into_spool(tensor, dtype, access);
    if (spooled.ok() || absl::IsInvalidArgument(spooled.status())) return spooled;
  }
  return convert(tensor, dtype);
}

}  // namespace

absl::StatusOr<Array> writable_in_place(const StoredTensor& tensor) {
  LZ_RETURN_IF_ERROR(check_stored(tensor));
  const DType own = nearest_dtype(tensor.type);
  if (!is_mapped(tensor)) return convert(tensor, own);
  if (is_aligned(tensor) && has_layout_of_array(tensor)) return view_of(tensor);
  return convert_outside_memory(tensor, own, FileBytes::Access::kPrivateWritable);
}

absl::StatusOr<Array> input_in_place(const StoredTensor& tensor, DType dtype) {
  LZ_RETURN_IF_ERROR(check_stored(tensor));
  const DType own = nearest_dtype(tensor.type);
  const DType compact = compact_dtype(own, dtype);
  if (!is_mapped(tensor)) return convert(tensor, compact);
  if (!has_layout_of_array(tensor)) return convert_outside_memory(tensor, compact, FileBytes::Access::kReadOnly);

  // A value that does not convert has to show now, and not hours into a run.
  const auto discard = [](std::string_view /*piece*/) { return absl::OkStatus(); };
  if (!holds_all_of(dtype, own)) LZ_RETURN_IF_ERROR(convert_in_pieces(tensor, dtype, discard));
  return view_of(tensor);
}

absl::StatusOr<Array> weights_in_place(const StoredTensor& tensor, DType dtype) {
  LZ_RETURN_IF_ERROR(check_stored(tensor));
  const bool is_usable = is_mapped(tensor) && nearest_dtype(tensor.type) == dtype && has_layout_of_array(tensor);
  return is_usable && std::ssize(tensor.bytes) >= kLargeWeightBytes ? view_of(tensor) : convert(tensor, dtype);
}

DType compact_dtype(DType stored, DType wanted) {
  return is_narrow(stored) && holds_all_of(wanted, stored) ? stored : wanted;
}

}  // namespace lazuli
