#include "lazuli/recipe/recipe_file.h"

#include <absl/strings/str_replace.h>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

constexpr const char* kTwoStages = R"(graph = "net.json"
seed = 7
batch = 100
steps = 5
data = "/a.bin"
schedule = "cosine"
final-lr = 1e-5
filter = "quiet"
clamp = {"*" = 1, merged = 0.5, "l0?" = 2}

[[stage]]  # It has all from above.

[[stage]]
samples = 2.5e3
data = [{files = "*.binpack", weight = 3}, {files = ["b", "c"], weight = 1, format = "plain"}]
optimizer = "ranger"
lr = 1
schedule = "constant"
drop-checks = false
min-ply = 4
set.loss.power = 2
)";

TEST_CASE("a stage has the keys above all stages, unless it has its own") {
  const Folder folder;
  for (const char* name : {"2.binpack", "1.binpack", "1.txt"}) folder.write(name, "");
  for (const std::string& text :
       {std::string(kTwoStages), "\xEF\xBB\xBF" + absl::StrReplaceAll(kTwoStages, {{"\n", "\r\n"}})}) {
    const Recipe recipe = must(load_recipe(folder.write("run.toml", text)));
    CHECK(recipe.graph == folder / "net.json");
    CHECK((recipe.fit.seed == 7 && recipe.trainer.seed == 7));
    REQUIRE(recipe.stages.size() == 2);

    const Stage& first = recipe.stages[0];
    CHECK((first.steps == 5 && first.batch == 100 && first.schedule.final_rate == 1e-5 &&
           first.optimizer.name == "adamw"));
    CHECK(first.files == std::vector<chess::PositionFiles>{{{"/a.bin"}}});
    CHECK(first.positions.rules == chess::FilterRules::quiet());
    CHECK(first.settings == std::vector<ParameterSettings>{{.pattern = "*", .clamp = 1},
                                                           {.pattern = "merged", .clamp = 0.5},
                                                           {.pattern = "l0?", .clamp = 2}});

    const Stage& second = recipe.stages[1];
    CHECK((second.length_in_steps() == 25 && second.optimizer.name == "ranger" && second.optimizer.rate == 1));
    CHECK(second.files == std::vector<chess::PositionFiles>{{{folder / "1.binpack", folder / "2.binpack"}, {}, 3},
                                                            {{folder / "b", folder / "c"}, chess::Format::kPlain, 1}});
    CHECK(name_of(second.positions.rules) ==
          "min-ply 4, max-score 10000, drop-captures, drop-en-passant, drop-promotions");
    CHECK(second.set == std::map<std::string, double>{{"loss.power", 2}});
  }
}

TEST_CASE("a mistake in a recipe is named by its line") {
  const auto check_change = [](const std::string& from, const std::string& to, const std::vector<std::string>& parts) {
    check_error(parse_recipe(absl::StrReplaceAll(kTwoStages, {{from, to}}), ""), parts);
  };
  check_change("final-lr", "final_lr", {"line 7: unknown key \"final_lr\"", "final-lr, "});
  check_change("lr = 1\n", "out = \"x\"\n", {"line 17: unknown key \"out\""});
  check_change("lr = 1\n", "lr = \"1\"\n", {"line 17: \"lr\" must be a number"});
  check_change("lr = 1\n", "lr = 0,001\n", {"line 17: it is not valid TOML"});
  check_change("lr = 1\n", "momentum = 0.5\n", {"line 17", "no effect with the optimizer \"ranger\""});
  check_change("lr = 1\n", "steps = 3\n", {"second length"});
  check_change("lr = 1\n", "élan = 1\n", {"line 17: it is not valid TOML"});
  check_change("batch = 100", "batch = 0.5", {"line 3", "whole number from 1"});
  check_change("\"cosine\"", "\"cos\"", {"line 6", R"("linear", "cosine")"});
  check_change("weight = 3", "wieght = 3", {"line 15", "\"wieght\""});
  check_change("/a.bin", R"(data\train.bin)", {"line 5", "with / between"});
  check_error(parse_recipe("[stage]\nsteps = 1", ""), {"line 1", "[[stage]]"});
  check_error(parse_recipe("a" + absl::StrReplaceAll(std::string(100'000, '.'), {{".", ".a"}}) + " = 1", ""),
              {"line 1", "dots"});
}

TEST_CASE("the example recipes have the lengths of those that they follow") {
  const auto samples_of = [](const std::string& name) {
    std::vector<int64_t> lengths;
    for (const Stage& stage : must(load_recipe(LAZULI_SOURCE_FOLDER "/examples/chess/" + name)).stages)
      lengths.push_back(*stage.length_in_steps() * stage.batch / 100'000'000);
    return lengths;
  };
  CHECK(samples_of("standard.toml") == std::vector<int64_t>{40});
  CHECK(samples_of("threats.toml") == std::vector<int64_t>{50, 50, 800, 200});
  CHECK(samples_of("stockfish.toml") == std::vector<int64_t>{250, 950, 3000, 50});
}

}  // namespace
}  // namespace lazuli::testing
