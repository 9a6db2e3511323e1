#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

constexpr const char* kGames = " '" LAZULI_SOURCE_FOLDER "/tests/chess/games.";

/// net.safetensors scores the mover's material in pawns, with the standard net's names.
class ChessWorkspace : public Workspace {
 public:
  ChessWorkspace() {
    Graph graph;
    const Array table = filled({768, 1}, 0);
    for (int index = 0; index < 384; ++index) table.set(index, std::array{1, 3, 3, 5, 9, 0}[index / 64] / 64.0);
    const TensorRef weights = graph.parameter("l0w", table);
    const TensorRef bias = graph.parameter("l0b", {1});
    const auto side = [&](const char* name) {
      return sparse_matmul(graph.input(name, {kBatch, 32}, DType::kI32), weights) + bias;
    };
    const TensorRef both = concat({side("stm"), side("ntm")}, 1);
    const TensorRef score =
        matmul(both, graph.parameter("l1w", floats({2, 1}, {16, -16}))) + graph.parameter("l1b", {1});
    graph.add_output("eval", score);
    graph.set_loss(square(sigmoid(score) - graph.input("target", {kBatch, 1})));
    must(save_graph(path() / "net.safetensors", graph, must(Parameters::create(graph, on_cpu().device))));
    write("two.txt", "4k3/8/8/8/8/8/8/R3K3 w | 0 | 1\n4k3/8/8/8/8/8/8/N3K3 b | 0 | 1/2\n");
  }
};

TEST_CASE_FIXTURE(ChessWorkspace, "eval, run and features see the same positions") {
  CHECK(output_of("chess eval net.safetensors '4k3/8/8/8/8/8/8/R3K3 w' '4k3/8/8/8/8/8/8/N3K3 b'") ==
        "500.00\n-300.00\n");
  check_text(output_of("run net.safetensors --data two.txt --format text"), {" 1.25 -0.75\n"});
  output_of("chess features two.txt --format text --wdl 0.5 --out two.safetensors");
  check_values(tensor("two.safetensors", "target", {2, 1}), {0.75, 0.5});
  check_text(output_of("run net.safetensors --data two.safetensors"), {" 1.25 -0.75\n"});
  check_text(output_of("bench net.safetensors --data two.txt --format text --mode data --json"),
             {"samples_per_second"});

  check_fails(1, "chess eval net.safetensors '4k3/8 w'", {"FEN", "2 ranks"});
  check_text(output_of("run net.safetensors --data two.txt"), {" 1.25 -0.75\n"});
  check_fails(1, "chess features two.txt --format text --out ./two.txt", {"overwrite"});
  check_fails(1, "run net.safetensors --data two.safetensors --wdl 1", {"holds arrays", "wdl"});
  check_fails(2, "chess", {"subcommand"});
}

TEST_CASE_FIXTURE(ChessWorkspace, "eval goes by the scale that the network was trained with") {
  output_of("train net.safetensors --format text --data two.txt --eval-scale 100 --lr 0 --out t.safetensors");
  CHECK(output_of("chess eval t.safetensors '4k3/8/8/8/8/8/8/R3K3 w'") == "125.00\n");
  CHECK(output_of("chess eval t.safetensors '4k3/8/8/8/8/8/8/R3K3 w' --eval-scale 4") == "5.00\n");
}

TEST_CASE_FIXTURE(ChessWorkspace, "wdl moves from the first step to the last, and validation takes the last") {
  write("one.txt", "4k3/8/8/8/8/8/8/4K3 w | 0 | 1\n");
  output_of(
      "train net.safetensors --format text --data one.txt one.txt --valid one.txt --wdl 0 --final-wdl 1 --lr 0 "
      "--steps 3 --out t.safetensors --log log.jsonl");
  check_text(contents_of(path() / "log.jsonl"),
             {R"("epoch":1,"loss":0.0,)", R"("epoch":2,"loss":0.0625,)", R"("epoch":3,"loss":0.25,)"});
  CHECK(count_of(R"("validation_loss":0.25})", contents_of(path() / "log.jsonl")) == 3);
}

TEST_CASE_FIXTURE(ChessWorkspace, "resuming notices other positions and targets, but not a file that has moved") {
  const std::string train = "train net.safetensors --out t.safetensors --resume --steps 2 --format ";
  write("a", contents_of(LAZULI_SOURCE_FOLDER "/tests/chess/games.vf"));
  output_of(train + "viriformat --data a");
  output_of(train + "viriformat --data" + kGames + "vf'");
  check_fails(1, train + "viriformat --data a --filter", {"data differs", "filtered", "--allow-changes"});
  check_fails(1, train + "viriformat --data a --wdl 0.5", {"wdl differs", "0.25", "0.5"});
  check_fails(1, train + "binpack --data" + kGames + "binpack'", {"data differs", "viriformat", "binpack"});
}

TEST_CASE_FIXTURE(ChessWorkspace,
                  "export writes the standard layout or the one given, and says what quantising costs") {
  // A rook is 19.9 at a multiplier of 255, and a knight 11.95.
  for (const std::string flags : {"", "--round", "--tensor l0w:i16:255", "--truncate --tensor l0w:i16:255:round"}) {
    output_of("chess export net.safetensors --out q.bin " + flags);
    CHECK(contents_of(path() / "q.bin").substr(2 * 192, 2) == std::string("\x14\0", 2));
  }
  for (const std::string flags : {"--tensor l0w:i16:255 --truncate", "--tensor l0w:i16:255:truncate"}) {
    output_of("chess export net.safetensors --out q.bin " + flags);
    CHECK(contents_of(path() / "q.bin").substr(2 * 192, 2) == std::string("\x13\0", 2));
  }
  check_text(output_of("chess export net.safetensors --out q.bin --truncate --data two.txt --format text"),
             {"1600 bytes", "2 positions by 23.53"});
  const std::string file = contents_of(path() / "q.bin");
  CHECK(file.substr(2 * 192, 2) == std::string("\x13\0", 2));
  CHECK(file.substr(1536, 12) == std::string("\0\0\0\x04\0\xFC\0\0bull", 12));

  const Outcome outcome =
      lazuli("chess export net.safetensors --out q.bin --tensor l1w:i8:0.1:round:transpose --tensor l1b:f32");
  check_text(outcome.err, {"\"l0w\" is in no exported tensor"});
  CHECK(contents_of(path() / "q.bin").substr(0, 8) == std::string("\x02\xFE\0\0\0\0bu", 8));

  check_fails(1, "chess export net.safetensors --out none.bin --tensor l1w:i8:64", {"\"l1w\"", "overflows i8"});
  CHECK_FALSE(std::filesystem::exists(path() / "none.bin"));
  check_fails(1, "chess export net.safetensors --out net.safetensors", {"overwrite"});
  check_fails(2, "chess export net.safetensors --out q.bin --tensor l1w:u8", {"--tensor", "l1w:u8"});
  check_fails(2, "chess export net.safetensors --out q.bin --round --truncate", {"--round", "--truncate"});
  check_fails(1, "chess export line.json --out none.bin --tensor w:f32", {"line.json holds no weights"});
}

TEST_CASE_FIXTURE(ChessWorkspace, "convert reads files and pipes, and filters by its flags") {
  const std::string games = LAZULI_SOURCE_FOLDER "/tests/chess/games.";
  REQUIRE(std::system(("xz -c '" + games + "plain' | (" + command("chess convert - --out piped.bin") + ")").c_str()) ==
          0);
  CHECK(contents_of(path() / "piped.bin") == contents_of(games + "bf"));

  const std::string convert = std::string("chess convert --out out.bin --overwrite") + kGames + "vf' ";
  CHECK(output_of(convert + "two.txt") == "677 positions\n");
  CHECK(output_of(convert + "--filter") == "371 positions\n");
  CHECK(output_of(convert + "--drop-promotions --drop-en-passant") == "661 positions\n");
  CHECK(output_of(convert + "--min-ply 0 --no-drop-checks --filter --no-drop-captures --max-score 32767") ==
        "661 positions\n");
  CHECK(output_of(convert + "--filter=stockfish --seed 1") != output_of(convert + "--filter=stockfish --seed 2"));
  check_fails(2, convert + "--filter=loud", {"\"stockfish\"", "\"loud\""});

  const std::string before = contents_of(path() / "out.bin");
  write("bad.txt", "\xFF | 1 | 1\n");
  check_fails(1, convert + "bad.txt", {"bad.txt: line 1", "\\377"});
  CHECK(contents_of(path() / "out.bin") == before);
  check_fails(1, "chess convert two.txt --out two.txt", {"overwrite"});
}

TEST_CASE_FIXTURE(ChessWorkspace, "flags replace a recipe's data and scale its length, but do not set its stages") {
  write("run.toml",
        "graph = 'net.safetensors'\nout = 't.safetensors'\ndata = 'gone'\n[[stage]]\nsteps = 1e6\n[[stage]]\nsteps = "
        "3e6\n");
  output_of("train --recipe run.toml --data two.txt --steps 8 --log log.jsonl");
  CHECK(count_of(R"("stage":1)", contents_of(path() / "log.jsonl")) == 2);
  CHECK(count_of(R"("stage":2)", contents_of(path() / "log.jsonl")) == 6);

  write("samples.toml", "batch = 2\nsamples = 6\n");
  check_text(lazuli("train net.safetensors --recipe samples.toml --data two.txt --batch 1 --out s.safetensors").err,
             {"step 6/6"});

  check_fails(1, "train --recipe run.toml", {"stage 1: gone"});
  check_fails(2, "train --recipe run.toml --lr 1", {"--lr", "recipe"});
  check_fails(1, "train --recipe run.toml --data two.txt --log run.toml", {"overwrite"});
  check_fails(1, "train --recipe two.txt", {"two.txt: line 1"});
}

TEST_CASE("the deep example trains, and its factoriser is not exported by accident") {
  const Workspace workspace;
  workspace.output_of(std::string("train '" LAZULI_SOURCE_FOLDER "/examples/chess/deep.json' --format binpack --data") +
                      kGames + "binpack' --steps 2 --out deep.safetensors");
  check_text(workspace.output_of("chess export deep.safetensors --out q.bin"), {"\"merged\""});
  workspace.check_fails(1, "chess export deep.safetensors --out q.bin --tensor l0w:i16:255", {"\"l0f\"", "\"merged\""});
  workspace.output_of(std::string("chess features --format text --graph deep.safetensors --out f.safetensors") +
                      kGames + "txt'");
  CHECK(std::ranges::max(values_of(must(load_arrays(workspace / "f.safetensors")).at("stm"))) >= 3 * 768);
}

TEST_CASE("import gives a graph bullet's weights") {
  const Workspace workspace;
  const std::string one = std::string("\n\1\0\0\0\0\0\0\0\0\0", 11);
  workspace.write("weights.bin", "b" + one + "\x80?" + "w" + one + " A");  // 1 and 10.
  workspace.output_of("chess import line.json weights.bin --out imported.safetensors");
  check_text(workspace.output_of("run imported.safetensors --data data.safetensors"), {" 11 21 31\n"});
}

}  // namespace
}  // namespace lazuli::testing
