#include "lazuli/tests/support/data_bytes.h"

namespace lazuli::testing {
namespace {

const TensorType kFloats = {DType::kF32, {kBatch, 3}};
const TensorType kInts = {DType::kI32, {kBatch, 3}};

TEST_CASE("npy files give the same values however they were saved") {
  const Folder folder;
  const std::vector<float> clean = {0, 1, 2, 3, 4, 5};
  const std::vector<std::string> files = {
      npy("'<f4'", "(2, 3)", bytes_of(clean)),
      npy("'<f4'", "(2, 3)", bytes_of(clean), "False", 2),
      npy("'<f4'", "(2L, 3L)", bytes_of(clean), "False", 3),
      npy("'<f4'", "(2, 3)", bytes_of<float>({0, 3, 1, 4, 2, 5}), "True"),
      npy("'>f4'", "(2, 3)", bytes_of(clean, true)),
      npy("'<f8'", "(2, 3)", bytes_of<double>({0, 1, 2, 3, 4, 5})),
      npy("'<f2'", "(2, 3)", bytes_of<uint16_t>({0, 0x3C00, 0x4000, 0x4200, 0x4400, 0x4500})),
      npy("'>i8'", "(2, 3)", bytes_of<int64_t>({0, 1, 2, 3, 4, 5}, true)),
      npy("'|u1'", "(2, 3)", bytes_of<uint8_t>({0, 1, 2, 3, 4, 5})),
  };
  for (const std::string& file : files) {
    for (const TensorType& type : {kFloats, kInts}) {
      const Array array = must(load_npy(folder.write("x.npy", file), type));
      CHECK(array.type() == TensorType{type.dtype, {2, 3}});
      check_values(array, {0, 1, 2, 3, 4, 5}, 0);
    }
  }
  const auto load = [&](const std::string& file, const TensorType& type) {
    return must(load_npy(folder.write("x.npy", file), type));
  };
  check_values(load(npy("'<f8'", "()", bytes_of<double>({2.5})), {}), {2.5});
  check_values(load(npy("'|b1'", "(1, 3)", std::string("\1\0\1", 3)), kFloats), {1, 0, 1});
  check_values(load(npy("'<i2'", "(1, 3)", bytes_of<int16_t>({-1, -300, 300})), kInts), {-1, -300, 300});
  check_values(load(npy("'<f2'", "(1, 3)", bytes_of<uint16_t>({0xFC00, 0x7E00, 0x0001})), kFloats),
               {-kInf, kNan, 0x1p-24}, 0);
  check_values(
      load(npy("'<i4'", "(2, 2, 2)", bytes_of<int32_t>({0, 4, 2, 6, 1, 5, 3, 7}), "True"), {DType::kI32, {2, 2, 2}}),
      {0, 1, 2, 3, 4, 5, 6, 7});
  CHECK(load(npy("'<f4'", "(0, 3)", ""), kFloats).shape() == Shape{0, 3});
}

TEST_CASE("what would change its meaning is refused, with the file and the row") {
  const Folder folder;
  const auto load = [&](const std::string& file, const TensorType& type) {
    return load_npy(folder.write("x.npy", file), type);
  };
  check_error(load(npy("'<i8'", "(2, 3)", bytes_of<int64_t>({0, 0, 0, 0, 1LL << 31, 0})), kInts),
              {"x.npy", "row 1", "2147483648"});
  check_error(load(npy("'<f4'", "(1, 3)", bytes_of<float>({0, 0.5, 0})), kInts), {"0.5", "i32"});
  check_error(load(npy("'<f8'", "(1, 3)", bytes_of<double>({0, 1e300, 0})), kFloats), {"1e+300", "f32"});
  check_error(load(npy("'|O'", "(1, 3)", "pickle"), kFloats), {"object"});
  check_error(load(npy("'<c8'", "(1, 3)", std::string(24, 0)), kFloats), {"<c8"});
  check_error(load(npy("[('shape', '<f4')]", "(1, 3)", std::string(12, 0)), kFloats), {"structured"});
  check_error(load(npy("'<f4'", "(3, 1)", std::string(12, 0)), kFloats), {"expected f32[batch, 3]", "f32[3, 1]"});
  check_error(load(npy("'<f4'", "(99999999999, 99999999999)", ""), kFloats), {"does not fit"});
  const std::string whole = npy("'<f4'", "(1, 3)", std::string(12, 0));
  for (size_t size = 0; size < whole.size(); ++size) check_error(load(whole.substr(0, size), kFloats), {"x.npy"});
}

TEST_CASE("npz files, stored and compressed, with extra arrays ignored") {
  const Folder folder;
  const std::map<std::string, std::string> entries = {{"x", npy("'<f8'", "(1, 3)", bytes_of<double>({1, 2, 3}))},
                                                      {"notes", npy("'|O'", "(1,)", "pickle")}};
  for (const int method : {ZIP_CM_DEFLATE, ZIP_CM_STORE}) {
    const std::filesystem::path path = write_npz(folder, entries, method);
    check_values(must(load_arrays(path, {{"x", kFloats}})).at("x"), {1, 2, 3});
    check_error(load_arrays(path), {"tensor \"notes\"", "object"});
    check_error(load_arrays(path, {{"y", kFloats}}), {"data.npz", "input \"y\" is missing", R"("notes", "x")"});
  }
  std::string bytes = contents_of(folder / "data.npz");
  check_error(load_arrays(folder.write("cut.npz", bytes.substr(0, bytes.size() / 2))),
              {"cut.npz", "cut off or damaged"});
  bytes[bytes.find(entries.at("x")) + entries.at("x").size() - 2] ^= 1;
  check_error(load_arrays(folder.write("bad.npz", bytes), {{"x", kFloats}}), {"CRC"});
}

TEST_CASE("safetensors files from other writers") {
  const Folder folder;
  const std::string header = R"({"x":{"dtype":"BF16","shape":[1,3],"data_offsets":[0,6]},)"
                             R"("extra":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[6,7]}})";
  const std::string data = bytes_of<uint16_t>({0x3F80, 0xC020, 0x7F80}) + "?";
  check_values(must(load_arrays(folder.write("d", safetensors(header, data)), {{"x", kFloats}})).at("x"),
               {1, -2.5, kInf});
  check_error(load_arrays(folder.write("d", safetensors(header, data.substr(1)))), {"cut off", "\"extra\""});
  check_error(
      load_arrays(folder.write("d", safetensors(R"({"x":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})", "1234"))),
      {"tensor \"x\"", "takes 8 bytes"});
  check_error(load_arrays(folder.write("d", safetensors(R"({"x":{"shape":[-1]}})", ""))), {"\"x\" lacks"});
  check_error(load_arrays(folder.write("d", "x,y\n1,2\n")), {"neither a safetensors nor an npz"});
  check_error(load_arrays(folder.path()), {"not a file"});
  for (const std::string& empty : {safetensors("{}", ""), std::string()})
    CHECK(must(load_arrays(folder.write("d", empty))).empty());
}

TEST_CASE("saved arrays come back") {
  const Folder folder;
  const Arrays arrays = {{"scalar", filled({}, kNan)}, {"none", filled({0, 2}, 0)}, {"indices", ints({2}, {-1, 7})}};
  must(save_arrays(folder / "out.safetensors", arrays));
  CHECK(same_bits(must(load_arrays(folder / "out.safetensors")), arrays));
  check_error(save_arrays(folder / "out.npz", arrays), {"safetensors, not as .npz"});
}

}  // namespace
}  // namespace lazuli::testing
