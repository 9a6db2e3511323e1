// Arrays that use the tensors of a mapped file where they lie, and so take no memory of their own.
//
// An Array cannot stand for every tensor: not for 16-bit integers, Fortran order or the other byte order. A large one
// of those is converted into a temporary file, which is mapped in its place. A tensor that is not in a mapped file is
// simply copied.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/io/arrays/stored_tensor.h"

namespace lazuli {

/// An ordinary array of the nearest type. If the file is mapped, that must be with Access::kPrivateWritable.
absl::StatusOr<Array> writable_in_place(const StoredTensor& tensor);

/// An array for an input of `dtype`, all of whose values are known to convert to that. It may be read-only, lie at any
/// address, and still have the type of the file, so it is only for a DataSet, which converts a batch at a time.
absl::StatusOr<Array> input_in_place(const StoredTensor& tensor, DType dtype);

/// An array of `dtype` for the initial values of a parameter. It may be read-only, and lie at any address.
absl::StatusOr<Array> weights_in_place(const StoredTensor& tensor, DType dtype);

/// The type in which data waits for an input of `wanted`. That is its own, if it is a narrow type that `wanted` holds.
DType compact_dtype(DType stored, DType wanted);

}  // namespace lazuli
