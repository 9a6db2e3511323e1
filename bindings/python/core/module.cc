// lazuli._core, the compiled part of the Python package.
#include "lazuli/bindings/python/core/building.h"
#include "lazuli/bindings/python/core/running.h"

NB_MODULE(_core, module) {  // NOLINT
  // A program may well end while its globals still hold our objects.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator([](const std::exception_ptr& raised, void* /*payload*/) {
    try {
      std::rethrow_exception(raised);
    } catch (const nanobind::cast_error&) {
      PyErr_SetString(
          PyExc_TypeError,
          "expected a string as a name, or from a body or a branch what its help() says, with tensors in lists");
    }
  });
  module.attr("__version__") = LAZULI_VERSION;
  lazuli::python::bind_graph(module);
  lazuli::python::bind_registry(module);
  lazuli::python::bind_layers(module);
  lazuli::python::bind_running(module);
  lazuli::python::bind_training(module);
}
