// Random numbers need no generator to advance, and none is stored. Each follows from a hash of the run's key, the node
// and the element's position, which the backward pass computes again:
//
//   bits = the top 24 of mix(hash(key, node, sample) ^ hash(position in the sample))
//
// The two hashes are tensors of their own, with one value for each sample and one for each position. So only the short
// mix is computed for every element.
#pragma once

#include "lazuli/device/kernel/scalar.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

struct RandomHashes {
  TensorRef samples;
  TensorRef elements;
};

/// For the elements of `like`. Each `stream` has other hashes, and so has each step of the loops that `like` lies in.
RandomHashes random_hashes(const TensorRef& like, int32_t stream);

/// An i32 from 0 up to 2²⁴.
Scalar random_24_bits(Scalar sample_hash, Scalar element_hash);

}  // namespace lazuli
