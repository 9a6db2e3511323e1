// Writes text with GPT-2, from the files that are published for it or for distilgpt2: config.json, model.safetensors,
// vocab.json and merges.txt. The keys and values of the text so far are state, so each run reads only the new tokens.
#include <chrono>
#include <iostream>

#include "device_flags.h"
#include "gpt2_tokenizer.h"
#include "lazuli/lazuli.h"

namespace lz = lazuli;

namespace {

struct Settings {
  std::filesystem::path folder;
  std::string prompt;
  int64_t tokens = 100;
  double temperature = 0.8;
  uint64_t seed = 0;
  bool i8 = false;
};

nlohmann::json read_config(const std::filesystem::path& path) {
  nlohmann::json config = read_json_object(path);
  for (const std::string key : {"n_head", "n_embd", "n_layer", "n_positions", "vocab_size", "eos_token_id"}) {
    if (!config[key].is_number_integer() || config[key] < 1)
      throw std::runtime_error(path.string() + ": " + key + " must be a positive integer");
  }
  return config;
}

/// GPT-2's layers, with the names that their parameters have in the published file.
class Gpt2 {
 public:
  /// Some files put `prefix` before every name.
  Gpt2(const nlohmann::json& config, const std::string& prefix, double temperature)
      : heads_(config.at("n_head")), width_(config.at("n_embd")) {
    const lz::TensorRef tokens = graph_.input("tokens", {length_}, lz::DType::kI32);
    const lz::TensorRef words =
        graph_.parameter(prefix + "wte.weight", {config.at("vocab_size").get<int64_t>(), width_});
    const lz::TensorRef places =
        graph_.parameter(prefix + "wpe.weight", {config.at("n_positions").get<int64_t>(), width_});

    std::vector<std::string> blocks;
    for (int i = 0; i < config.at("n_layer"); ++i) {
      blocks.push_back(prefix + "h." + std::to_string(i));
      for (const char* cache : {".keys", ".values"})
        graph_.input(blocks.back() + cache, {heads_, past_, width_ / heads_});
    }

    const lz::TensorRef tokens_read = graph_.input("tokens_read", {}, lz::DType::kI32);
    graph_.set_state(tokens_read, tokens_read + graph_.constant(length_, lz::DType::kI32));

    // A token sees the past, and the new tokens up to itself.
    const lz::TensorRef positions = lz::arange(graph_, length_) + tokens_read;
    const lz::TensorRef is_seen = lz::arange(graph_, past_ + length_) <= lz::reshape(positions, {length_, 1});
    const lz::TensorRef mask = lz::where(is_seen, graph_.constant(0), -INFINITY);

    lz::TensorRef x = lz::embedding(tokens, words) + lz::embedding(positions, places);
    for (const std::string& name : blocks) x = block(name, x, mask);
    const lz::TensorRef last = lz::layer_norm(prefix + "ln_f", lz::slice(x, 0, length_ - 1, length_));
    lz::TensorRef scores = lz::matmul(last, lz::transpose(words, {1, 0}));

    // With Gumbel noise added, the best score is a sample from the softmax.
    if (temperature > 0) scores = scores - temperature * lz::log(-lz::log(lz::random_uniform(scores)));
    graph_.add_output("next", lz::argmax(scores));
  }

  const lz::Graph& graph() const { return graph_; }

 private:
  lz::TensorRef block(const std::string& name, lz::TensorRef x, const lz::TensorRef& mask) {
    const lz::TensorRef projected = lz::affine(name + ".attn.c_attn", lz::layer_norm(name + ".ln_1", x), 3 * width_);
    std::vector<lz::TensorRef> parts = lz::chunk(projected, 3, 1);
    for (lz::TensorRef& part : parts) part = lz::transpose(lz::reshape(part, {length_, heads_, -1}), {1, 0, 2});
    const lz::TensorRef keys = cached(name + ".keys", parts[1]);
    const lz::TensorRef values = cached(name + ".values", parts[2]);
    // A single token sees all keys, and is faster without the mask.
    const auto masked = [&] { return lz::Tensors{lz::attention(parts[0], keys, values, mask)}; };
    const auto unmasked = [&] { return lz::Tensors{lz::attention(parts[0], keys, values)}; };
    const lz::TensorRef seen = lz::transpose(lz::cond(graph_, length_ - 1, masked, unmasked)[0], {1, 0, 2});
    x = x + lz::affine(name + ".attn.c_proj", lz::reshape(seen, {length_, width_}), width_);

    const lz::TensorRef hidden = lz::affine(name + ".mlp.c_fc", lz::layer_norm(name + ".ln_2", x), 4 * width_);
    return x + lz::affine(name + ".mlp.c_proj", lz::gelu_tanh(hidden), width_);
  }

  /// All that earlier runs have added to the input `name`, followed by `added` [heads, length, depth].
  lz::TensorRef cached(const std::string& name, const lz::TensorRef& added) {
    const lz::TensorRef earlier = graph_.find(name);
    lz::TensorRef all = lz::concat({earlier, added}, 1);
    graph_.set_state(earlier, all);
    return all;
  }

  lz::Graph graph_;
  lz::Dim length_{"length"};
  lz::Dim past_{"past"};
  int64_t heads_;
  int64_t width_;
};

absl::StatusOr<lz::Program> compile(const Settings& settings, const nlohmann::json& config, const lz::Device& device) {
  const std::filesystem::path weights = settings.folder / "model.safetensors";
  LZ_ASSIGN_OR_RETURN(const auto shapes, lz::load_shapes(weights));
  const Gpt2 model(config, shapes.contains("wte.weight") ? "" : "transformer.", settings.temperature);
  LZ_ASSIGN_OR_RETURN(lz::Graph graph, lz::with_weights(model.graph(), weights));
  if (settings.i8) {
    LZ_ASSIGN_OR_RETURN(const lz::Parameters floats, lz::Parameters::create(graph, device));
    LZ_ASSIGN_OR_RETURN(graph, lz::with_narrow_weights(graph, floats, lz::DType::kI8));
  }
  return lz::Program::compile(graph, device);
}

absl::Status generate(const Settings& settings, const DeviceFlags& flags) {
  const nlohmann::json config = read_config(settings.folder / "config.json");
  const int32_t end_of_text = config.at("eos_token_id");
  const int64_t context = config.at("n_positions");
  const Gpt2Tokenizer tokenizer(settings.folder);
  std::vector<int32_t> tokens = settings.prompt.empty() ? std::vector{end_of_text} : tokenizer.encode(settings.prompt);
  if (settings.tokens > context - std::ssize(tokens))
    return lz::invalid("the model has room for %d tokens, but the prompt takes %d, and --tokens is %d", context,
                       tokens.size(), settings.tokens);

  LZ_ASSIGN_OR_RETURN(const lz::Device device, flags.open());
  LZ_ASSIGN_OR_RETURN(lz::Program program, compile(settings, config, device));
  std::cout << settings.prompt << std::flush;
  const auto start = std::chrono::steady_clock::now();
  int64_t written = 0;
  for (; written < settings.tokens; ++written) {
    program.set_random_key({.seed = settings.seed, .step = written});
    LZ_RETURN_IF_ERROR(program.bind("tokens", tokens));
    LZ_RETURN_IF_ERROR(program.run());
    tokens.resize(1);
    LZ_RETURN_IF_ERROR(program.read("next", tokens));
    if (tokens[0] == end_of_text) break;
    std::cout << tokenizer.decode(tokens[0]) << std::flush;
  }

  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cout << '\n' << std::flush;
  absl::FPrintF(stderr, "%d tokens in %.3f s\n", written, seconds.count());
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Goes on from a prompt with GPT-2.");
  Settings settings;
  DeviceFlags flags(app);
  app.add_option("FOLDER", settings.folder, "The model's published files")->required()->check(CLI::ExistingDirectory);
  app.add_option("PROMPT", settings.prompt);
  app.add_option("--tokens", settings.tokens, "The most to write")->check(CLI::PositiveNumber)->capture_default_str();
  app.add_option("--temperature", settings.temperature, "At 0, it always takes the likeliest token")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_option("--seed", settings.seed)->capture_default_str();
  app.add_flag("--i8", settings.i8, "Round the weights to 8 bits");
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = generate(settings, flags);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
