// Fourier transforms. A complex number is a last axis of 2, with the real part first.
//
// A transform is a matmul with a table of sines, which suits the short frames of speech and music. Its length is
// limited to 8,192.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The discrete Fourier transform of x [..., n, 2], or of real x [..., n, 1], as [..., n, 2]. The inverse divides by n.
/// With `onesided`, only the first n / 2 + 1 frequencies are given.
TensorRef dft(const Arg& x, bool inverse = false, bool onesided = false);

/// The short-time Fourier transform of a real `signal` [..., samples]. Each frame has the length n of the list
/// `window`, is multiplied by that, and starts `hop` samples after the last. There is no padding. It gives
/// [..., frames, n / 2 + 1, 2], or all n frequencies without `onesided`.
TensorRef stft(const Arg& signal, const Arg& window, int64_t hop, bool onesided = true);

}  // namespace lazuli
