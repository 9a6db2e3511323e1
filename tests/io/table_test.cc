#include <cmath>
#include <cstdlib>

#include "lazuli/base/random.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

struct Tables : Folder {
  /// Reads x from the columns a and b, and label from the column kind.
  absl::StatusOr<Arrays> read(const std::string& text, std::optional<DecimalMark> mark = std::nullopt) const {
    return load_table(write("t.csv", text), {{"x", {DType::kF32, {kBatch, 2}}}, {"label", {DType::kI32, {kBatch}}}},
                      {{{"x", {"a", "b"}}, {"label", {"kind"}}}, mark});
  }

  absl::StatusOr<Array> read_x(const std::string& text, const TensorType& type,
                               const TableOptions& options = {}) const {
    LZ_ASSIGN_OR_RETURN(const Arrays arrays, load_table(write("t.csv", text), {{"x", type}}, options));
    return arrays.at("x");
  }
};

std::string as_utf16(const std::u16string& text) {
  return "\xFF\xFE" + std::string(reinterpret_cast<const char*>(text.data()), 2 * text.size());
}

TEST_CASE_FIXTURE(Tables, "a table gives the same values however a spreadsheet has saved it") {
  const std::string clean = "a,b,kind\n1.5,-2,1\n1234.25,0.001,0\n";
  const std::string untidy =
      "sep=;\nIrises, 1936\n\nKind; B ;note, if any;A;\n"
      "1; -2 ;\"two\nlines; \"\"so\"\"\";+1.5;\n\n0;.001;\xE9;1234.25;\n";
  REQUIRE(std::system(absl::StrFormat("gzip '%s'", write("packed", clean).string()).c_str()) == 0);
  const Arrays expected = {{"x", floats({2, 2}, {1.5, -2, 1234.25, 0.001F})}, {"label", ints({2}, {1, 0})}};
  for (const std::string& text : std::vector<std::string>{
           clean,
           contents_of(path() / "packed.gz"),
           "\xEF\xBB\xBF\"a\",\"b\",\"kind\"\r\n\"1.5\",\"-2\",TRUE\r\n\"1,234.25\",1E-03,FALSE\r\n\r\n,,\r\n",
           "a;b;kind\r1,5;-2;1\r1.234,25;0,001;0",
           "a,b,kind\n\"1,5\",\u22122,\"1,0\"\n\"1234,25\",\"0,001\",0\n",
           as_utf16(u"größe\ta\tb\tkind\r\n\t1,5\t-2\t1\r\nß\t1234,25\t0,001\t0\r\n"),
           untidy,
       }) {
    INFO(printable(text));
    CHECK(same_bits(must(read(text)), expected));
  }
}

TEST_CASE_FIXTURE(Tables, "a table's error names the row that a spreadsheet shows, and the column") {
  check_error(read("a,b,kind\r\n1,2,0\r\n\r\n1,,0\r\n"), {"t.csv", R"(row 4, column "b": the cell is empty)"});
  check_error(read("n,a,b,kind\n\"x\ny\",1,2,0\nz,1,2,rose\n"), {R"(row 3, column "kind": "rose" is not a number)"});
  for (const std::string cell : {"N/A", "1.2.2024", "12%", "--1", "+-1", "0x10", "1 2", "1e", "\"1,23,456\"", "-"})
    check_error(read("a,b,kind\n1," + cell + ",0\n"), {R"(row 2, column "b")", "is not a number"});
  check_error(read("a,b,kind\n1,2,0.5\n"), {R"(row 2, column "kind": "0.5" cannot be an i32)"});
  check_error(read("a,b,kind\n1,2,3000000000\n"), {"cannot be an i32"});
  check_error(read("a,b,kind\n1e39,2,0\n"), {"cannot be an f32"});
  check_error(read("a,b,kind\n1,5,2,0\n"), {"row 2 has 4 cells, but the header has 3"});
  check_error(read("a,b,kind,note\n1,0,fine\n"), {"row 2 has 3 cells, but the header has 4"});
  check_error(read("a,b,kind,note\n1,2,0,\"so\" he said\n3,4,1,\"no\"\n"), {"row 2, column 4", "quote"});
  check_error(read("a,b,kind,note\n1,2,0,\"open\n3,4,1,no\n"), {"row 2, column 4", "never closed"});
  check_error(read("a,c,kind\n1,2,0\n"), {R"(input "x")", R"(no column "b")", R"("a", "c", "kind")"});
  check_error(read("a,b,a,kind\n1,2,3,0\n"), {R"(columns 1 and 3 are both called "a")"});
  check_error(read(as_utf16(u"a,b,kind\n").substr(2)), {"byte-order mark"});
  check_error(read("n,a,b,kind\none,1,2,0\nTotal,1,2,0\n\n"), {"row 3", "total"});
  check_error(read(""), {"empty"});
  check_error(read_x("x\n1\n\n2\n", {DType::kF32, {kBatch}}), {R"(row 3, column "x": the cell is empty)"});
}

TEST_CASE_FIXTURE(Tables, "a mark that may separate thousands is never guessed") {
  const std::string commas = "a,b,kind\n\"1,234\",2,0\n";
  check_error(read(commas), {R"(row 2, column "a": "1,234")", "--decimal"});
  check_values(must(read(commas, DecimalMark::kPoint)).at("x"), {1234, 2});
  check_values(must(read(commas, DecimalMark::kComma)).at("x"), {1.234, 2});

  check_error(read("a;b;kind\n1.234;2;0\n"), {R"("1.234")", "--decimal"});
  check_values(must(read("a,b,kind\n1.234,2,0\n")).at("x"), {1.234, 2});
  check_values(must(read("a;b;kind\n1,234;0,234;0\n")).at("x"), {1.234, 0.234});
  check_values(must(read("a;b;kind\n1.234;2;0\n1;2,5;0\n")).at("x"), {1234, 2, 1, 2.5});
  check_error(read("a;b;kind\n1.5;2,5;0\n"), {R"(column "b": "2,5" is not a number in a table with decimal points)"});
  check_error(read("a;b;kind\n1.5;2;0\n", DecimalMark::kComma), {R"("1.5" is not a number)"});

  const TensorType vector = {DType::kF32, {kBatch}};
  check_error(read_x("x\n1,5\n", vector), {"row 2 has 2 cells", "--decimal comma"});
  check_values(must(read_x("x\n1,5\n", vector, {.decimal_mark = DecimalMark::kComma})), {1.5});
}

TEST_CASE_FIXTURE(Tables, "columns fill an input of any shape, by their names or by a pattern") {
  const std::string text = "id,p1,p2,x,p3,p4\n9,1,2,7,3,4\n";
  const TableOptions pixels = {{{"x", {"p*"}}}};
  CHECK(same_bits({{"x", must(read_x(text, {DType::kU8, {kBatch, 2, 2}}, pixels))}},
                  {{"x", array_of(DType::kU8, {1, 2, 2}, {1, 2, 3, 4})}}));
  CHECK(must(read_x(text, {DType::kF32, {kBatch, Dim("length")}}, pixels)).shape() == Shape{1, 4});
  CHECK(must(read_x(text, {DType::kF32, {kBatch, 1}})).shape() == Shape{1, 1});
  check_values(must(read_x(text, {DType::kF32, {kBatch, 2}}, {{{"x", {"p4", "id"}}}})), {4, 9});
  check_error(read_x(text, {DType::kF32, {kBatch, 3}}, pixels), {"f32[batch, 3]", "4 columns"});
  check_error(read_x(text, {DType::kF32, {2, 4}}, pixels), {"expected f32[2, 4], not f32[1, 4]"});
  check_error(read_x(text, {DType::kF32, {}}), {"first axis"});
}

TEST_CASE_FIXTURE(Tables, "a table that is written has names that stay text") {
  const Arrays arrays = {{"=1+1", ints({2}, {-1, 2})},
                         {"a,\"b\"", array_of(DType::kBool, {2, 1}, {1, 0})},
                         {"y", floats({2, 2}, {0.1F, 1e-7F, -kInf, 3})}};
  must(save_table(path() / "t.csv", arrays));
  CHECK(contents_of(path() / "t.csv") == "\"'=1+1\",\"a,\"\"b\"\"\",y[0],y[1]\n-1,1,0.1,1e-07\n2,0,-inf,3\n");
  std::vector<NamedType> types;
  for (const auto& [name, array] : arrays) types.push_back({name, array.type()});
  CHECK(same_bits(must(load_table(path() / "t.csv", types)), arrays));

  must(save_table(path() / "t.TSV", {{"größe", floats({1}, {1.5})}, {"n", ints({}, {2})}}));
  CHECK(contents_of(path() / "t.TSV") == "\xEF\xBB\xBF\"größe\"\tn\n1.5\t2\n");

  check_error(save_table(path() / "t.csv", {{"a", filled({2}, 0)}, {"b", filled({3}, 0)}}), {"f32[2]", "f32[3]"});
  check_error(save_table(path() / "t.csv", {{"a", filled({1, 2}, 0)}, {"a[0]", filled({1}, 0)}}), {"two columns"});
  check_error(save_table(path() / "t.npz", arrays), {"a table"});
}

TEST_CASE_FIXTURE(Tables, "the numbers of every type read back from a table with the same bits") {
  Random random(0, "bits");
  for (const DTypeTraits& type : kDTypes) {
    INFO(std::string(type.name));
    const Array values = must(Array::zeros(type.dtype, {500, 2}));
    for (std::byte& byte : values.bytes())
      byte = static_cast<std::byte>(random.below(type.dtype == DType::kBool ? 2 : 256));
    for (int64_t i = 0; i < values.shape().elements(); ++i) {
      if (std::isnan(values.at(i))) values.set(i, -0.0);  // Text does not tell NaNs apart.
    }
    must(save_table(path() / "t.tsv", {{"x", values}}));
    CHECK(same_bits(must(load_table(path() / "t.tsv", {{"x", values.type()}})), {{"x", values}}));
  }
}

}  // namespace
}  // namespace lazuli::testing
