#include "lazuli/bindings/python/core/conversions.h"

#include <absl/strings/match.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <memory>

#include "lazuli/device/tensor/samples.h"

namespace lazuli::python {
namespace {

PyObject* exception_for(const absl::Status& status, Names names) {
  const bool is_of_file = names == Names::kOfFiles;
  if (absl::IsNotFound(status)) return is_of_file ? PyExc_FileNotFoundError : PyExc_KeyError;
  if (absl::IsPermissionDenied(status)) return PyExc_PermissionError;
  // These codes each stand for several causes, which the library's own phrases tell apart.
  const auto says = [&](const char* phrase) { return absl::StrContains(status.message(), phrase); };
  if (absl::IsResourceExhausted(status))
    return is_of_file && !says("fit in memory") && !says("out of memory") ? PyExc_OSError : PyExc_MemoryError;
  if (absl::IsOutOfRange(status)) return says(" is out of range; it must be") ? PyExc_IndexError : PyExc_ValueError;
  if (absl::IsAborted(status)) return says("finite") || says("too large") ? PyExc_FloatingPointError : PyExc_ValueError;
  if (absl::IsUnimplemented(status)) return PyExc_NotImplementedError;
  if (absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status) || absl::IsDataLoss(status))
    return PyExc_ValueError;
  return is_of_file ? PyExc_OSError : PyExc_RuntimeError;
}

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  constexpr std::array kCodesOfClasses = {Code::Float, Code::Int, Code::UInt, Code::Bool};
  const Code code =
      dtype == DType::kBf16 ? Code::Bfloat : kCodesOfClasses[static_cast<size_t>(traits_of(dtype).type_class)];
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), /*lanes=*/1};
}

/// Nothing if the library cannot read the object's memory as it is.
std::optional<Array> try_view(nb::handle object) {
  using HostArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
  HostArray array;
  if (!nb::try_cast(object, array, /*convert=*/false)) return std::nullopt;
  const auto* const traits =
      std::ranges::find_if(kDTypes, [&](const DTypeTraits& row) { return dlpack_type(row.dtype) == array.dtype(); });
  if (traits == kDTypes.end() || reinterpret_cast<uintptr_t>(array.data()) % traits->size != 0) return std::nullopt;

  const TensorType type = {traits->dtype, Shape(Sizes(array.shape_ptr(), array.shape_ptr() + array.ndim()))};
  const std::span bytes(static_cast<const std::byte*>(array.data()), array.nbytes());
  return check(Array::view(type, bytes, std::make_shared<HostArray>(std::move(array))));
}

bool is_list(nb::handle object) {
  return PySequence_Check(object.ptr()) != 0 && !nb::isinstance<nb::str>(object) && !nb::isinstance<nb::bytes>(object);
}

/// NumPy's integers count, and its arrays of several elements do not.
std::optional<int64_t> try_integer(nb::handle object) {
  int64_t integer = 0;
  const nb::object index = nb::steal(PyIndex_Check(object.ptr()) != 0 ? PyNumber_Index(object.ptr()) : nullptr);
  PyErr_Clear();
  return index.is_valid() && nb::try_cast(index, integer) ? std::optional(integer) : std::nullopt;
}

}  // namespace

void check(const absl::Status& status, Names names) {
  if (status.ok()) return;
  PyErr_SetString(exception_for(status, names), without_raw_bytes(std::string(status.message())).c_str());
  throw nb::python_error();
}

void raise_type_error(const char* expected, nb::handle found) {
  throw nb::type_error(formatted("expected %s, not %s", expected, nb::inst_name(found).c_str()).c_str());
}

Exact to_number(nb::handle number) {
  if (const std::optional<int64_t> integer = try_integer(number)) return *integer;
  double value = 0;
  if (is_list(number) || !nb::try_cast(number, value)) raise_type_error("a number", number);
  return value;
}

Dim defined(Dim size) {
  if (size.size() == Dim::kUndefined)
    check(invalid("a size overflows, divides by 0, or has an empty or overlong name"));
  return size;
}

Dim to_dim(nb::handle size) {
  if (nb::isinstance<Dim>(size)) return nb::cast<Dim>(size);
  if (nb::isinstance<nb::str>(size)) return defined(Dim(nb::cast<std::string_view>(size)));
  const std::optional<int64_t> integer = try_integer(size);
  if (!integer) raise_type_error("a size, which is an int, a name or a Dim", size);
  if (*integer <= Dim::kFirstCode) check(invalid("%d cannot be a size", *integer));
  return *integer;
}

Shape to_shape(nb::handle sizes) {
  if (!is_list(sizes)) raise_type_error("a list of sizes", sizes);
  Sizes found;
  for (const nb::handle size : sizes) found.push_back(to_dim(size).size());
  return Shape(found);
}

PerAxis to_per_axis(nb::handle sizes) {
  return PerAxis(is_list(sizes) ? to_shape(sizes).sizes() : Sizes{to_dim(sizes).size()});
}

DType to_dtype(nb::handle dtype) {
  // Our names come first: to NumPy, "i8" would be eight bytes.
  if (nb::isinstance<nb::str>(dtype)) {
    if (const std::optional<DType> named = dtype_named(nb::cast<std::string_view>(dtype))) return *named;
  }
  return *dtype_named(nb::cast<std::string>(nb::module_::import_("lazuli._arrays").attr("dtype_name")(dtype)));
}

Arg to_arg(nb::handle operand) {
  if (nb::isinstance<TensorRef>(operand)) return {nb::cast<TensorRef>(operand), Caller()};
  if (is_list(operand))
    raise_type_error("a TensorRef or a number (Graph.parameter makes a tensor of an array)", operand);
  if (PyNumber_Check(operand.ptr()) == 0) raise_type_error("a TensorRef or a number", operand);
  return {to_number(operand), Caller()};
}

Attribute to_attribute(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<Dim>(value)) return attribute_of(nb::cast<Dim>(value));
  if (const std::optional<int64_t> integer = try_integer(value)) return *integer;
  if (is_list(value)) return to_shape(value).sizes();
  return static_cast<double>(to_number(value));
}

ShapeTuple from_shape(const Shape& shape) {
  nb::list sizes;
  for (const Dim size : shape.sizes()) sizes.append(size.is_fixed() ? nb::cast(size.size()) : nb::cast(size));
  return {nb::tuple(sizes)};
}

Array to_array(nb::handle object) {
  // PyTorch may negate a tensor by a flag that DLPack lacks, and NumPy takes none that has a gradient or is of bf16.
  static PyObject* const resolve_neg = PyUnicode_InternFromString("resolve_neg");
  if (nb::hasattr(object, nb::handle(resolve_neg))) {
    const nb::object plain = object.attr("detach")().attr("resolve_neg")().attr("contiguous")();
    if (std::optional<Array> view = try_view(plain)) return *std::move(view);
  }
  if (std::optional<Array> view = try_view(object)) return *std::move(view);
  const std::optional<Array> copy = try_view(nb::module_::import_("lazuli._arrays").attr("as_plain_array")(object));
  if (!copy) raise_type_error("an array of numbers", object);
  return *copy;
}

Array to_array(nb::handle object, const std::string& name, DType wanted) {
  Array array = to_array(object);
  if (converts_implicitly(array.dtype(), wanted)) return array;
  return check(within(quote(name), array.as(wanted)));
}

std::optional<Array> find_array(nb::handle mapping, nb::handle key, const NamedType& input, bool is_required) {
  if (!PyDict_Check(mapping.ptr()) && !nb::hasattr(mapping, "keys"))
    raise_type_error("a dict of arrays by name", mapping);
  const int is_there = PySequence_Contains(mapping.ptr(), key.ptr());
  if (is_there < 0) throw nb::python_error();
  if (is_there != 0) return to_array(nb::object(mapping[key]), input.name, input.type.dtype);
  if (is_required)
    check(error(absl::StatusCode::kNotFound, "the data has no input %s, which is %s", quote(input.name),
                input.type.to_string()));
  return std::nullopt;
}

Arrays to_arrays(nb::handle mapping, std::span<const NamedType> required, std::span<const NamedType> optional) {
  Arrays arrays;
  for (const bool is_required : {true, false}) {
    for (const NamedType& input : is_required ? required : optional) {
      if (std::optional<Array> found = find_array(mapping, nb::cast(input.name), input, is_required))
        arrays.emplace(input.name, *std::move(found));
    }
  }
  return arrays;
}

NumpyArray to_numpy(Array array) {
  auto kept = std::make_unique<Array>(array.dtype() == DType::kBf16 ? check(array.as(DType::kF32)) : std::move(array));
  const Array& values = *kept;
  const nb::capsule owner(kept.release(), [](void* owned) noexcept { delete static_cast<Array*>(owned); });
  const Sizes& sizes = values.shape().sizes();
  const absl::InlinedVector<size_t, kMaxRank> shape(sizes.begin(), sizes.end());
  return {nb::ndarray<nb::numpy>(values.bytes().data(), shape.size(), shape.data(), owner, /*strides=*/nullptr,
                                 dlpack_type(values.dtype()))
              .cast(nb::rv_policy::reference)};
}

NumpyArrays to_numpy(const Arrays& arrays) {
  nb::dict named;
  for (const auto& [name, array] : arrays) named[nb::cast(name)] = to_numpy(array).object;
  return {named};
}

}  // namespace lazuli::python
