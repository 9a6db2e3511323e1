#pragma once

#include "lazuli/bindings/python/core/conversions.h"

namespace lazuli::python {

/// The parameters that `place` is, or else new ones on the device that it is or names.
Parameters parameters_at(const PlaceLike& place, const Graph& graph, uint64_t seed);

/// Devices, parameters, programs and files.
void bind_running(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace lazuli::python
