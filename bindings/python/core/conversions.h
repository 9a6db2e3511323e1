// Values and errors between Python and C++.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "lazuli/bindings/python/core/gil.h"
#include "lazuli/lazuli.h"

namespace lazuli::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

// ---- Errors ----

/// What NotFound is about.
enum class Names : uint8_t { kOfTensors, kOfFiles };

/// Raises the built-in exception that suits an error.
void check(const absl::Status& status, Names names = Names::kOfTensors);
template <typename T>
T check(absl::StatusOr<T> result, Names names = Names::kOfTensors) {
  check(result.status(), names);
  return *std::move(result);
}
[[noreturn]] void raise_type_error(const char* expected, nb::handle found);

// ---- Values ----

/// Any object, which the stubs show as of the type `Tag::kName`. A function below converts it, and can say what is
/// wrong.
template <typename Tag>
struct Typed {
  nb::object object;
};

#define LZ_PYTHON_TYPE(Name, text)                              \
  struct Name##Tag {                                            \
    static constexpr auto kName = nb::detail::const_name(text); \
  };                                                            \
  using Name = Typed<Name##Tag> /* NOLINT(bugprone-macro-parentheses) */
LZ_PYTHON_TYPE(SizeLike, "lazuli.types.Size");
LZ_PYTHON_TYPE(ShapeLike, "collections.abc.Sequence[lazuli.types.Size]");
LZ_PYTHON_TYPE(PerAxisLike, "lazuli.types.SizePerAxis");
LZ_PYTHON_TYPE(DTypeLike, "lazuli.types.DTypeLike");
LZ_PYTHON_TYPE(OperandLike, "lazuli.types.Operand");
LZ_PYTHON_TYPE(ArrayLike, "numpy.typing.ArrayLike");
LZ_PYTHON_TYPE(ArraysLike, "collections.abc.Mapping[str, numpy.typing.ArrayLike]");
LZ_PYTHON_TYPE(DataLike, "lazuli.types.Data");
LZ_PYTHON_TYPE(DeviceLike, "str | lazuli._core.Device");
LZ_PYTHON_TYPE(PlaceLike, "str | lazuli._core.Device | lazuli._core.Parameters");
LZ_PYTHON_TYPE(ShapeTuple, "tuple[int | lazuli._core.Dim, ...]");
LZ_PYTHON_TYPE(NumpyArray, "numpy.typing.NDArray[typing.Any]");
LZ_PYTHON_TYPE(NumpyArrays, "dict[str, numpy.typing.NDArray[typing.Any]]");
#undef LZ_PYTHON_TYPE

Exact to_number(nb::handle number);
/// Raises an error unless the size has a value.
Dim defined(Dim size);
/// An integer, a name or a Dim.
Dim to_dim(nb::handle size);
Shape to_shape(nb::handle sizes);
PerAxis to_per_axis(nb::handle sizes);
/// One of our names, or whatever NumPy takes for a type.
DType to_dtype(nb::handle dtype);
Arg to_arg(nb::handle operand);
Attribute to_attribute(nb::handle value);
ShapeTuple from_shape(const Shape& shape);

/// A view of the object's own memory, if that is row-major and of one of our types. Otherwise a copy.
Array to_array(nb::handle object);
/// The same for an input or a parameter of a type. What the library would not convert in each run is converted now, as
/// NumPy's float64 usually is.
Array to_array(nb::handle object, const std::string& name, DType wanted);
/// The same for an entry of a mapping, whose `key` is the input's name.
std::optional<Array> find_array(nb::handle mapping, nb::handle key, const NamedType& input, bool is_required);
/// Those for `required`, and for those of `optional` that the mapping has.
Arrays to_arrays(nb::handle mapping, std::span<const NamedType> required, std::span<const NamedType> optional = {});
/// It shares the memory. NumPy has no bf16, so that becomes float32.
NumpyArray to_numpy(Array array);
NumpyArrays to_numpy(const Arrays& arrays);

}  // namespace lazuli::python

// NOLINTBEGIN(readability-identifier-naming)
template <typename Tag>
struct nanobind::detail::type_caster<lazuli::python::Typed<Tag>> {
  NB_TYPE_CASTER(lazuli::python::Typed<Tag>, Tag::kName)

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = borrow(source);
    return true;
  }
  static handle from_cpp(const Value& typed, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return typed.object.inc_ref();
  }
};
// NOLINTEND(readability-identifier-naming)
