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
      PyErr_SetString(PyExc_TypeError,
                      "a name is no string, or a callback has returned another type than its signature says");
    }
  });
  module.attr("__version__") = LAZULI_VERSION;
  lazuli::python::bind_graph(module);
  lazuli::python::bind_registry(module);
  lazuli::python::bind_layers(module);
  lazuli::python::bind_running(module);
  lazuli::python::bind_training(module);
}
