// GPT-2's tokeniser: byte pair encoding, from the files vocab.json and merges.txt that are published with the model.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

inline std::ifstream open_or_throw(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path.string());
  return file;
}

inline nlohmann::json read_json_object(const std::filesystem::path& path) {
  nlohmann::json object = nlohmann::json::parse(open_or_throw(path), nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) throw std::runtime_error(path.string() + " is not a JSON object");
  return object;
}

class Gpt2Tokenizer {
 public:
  explicit Gpt2Tokenizer(const std::filesystem::path& folder) {
    const nlohmann::json vocabulary = read_json_object(folder / "vocab.json");
    for (const auto& [spelling, token] : vocabulary.items()) {
      tokens_[bytes_of(spelling)] = token;
      texts_[token] = bytes_of(spelling);
    }

    std::ifstream merges = open_or_throw(folder / "merges.txt");
    std::string left;
    std::string right;
    std::getline(merges, left);  // The first line holds a version.
    while (merges >> left >> right) ranks_.emplace(Pair(bytes_of(left), bytes_of(right)), ranks_.size());
  }

  std::vector<int32_t> encode(const std::string& text) const {
    std::vector<int32_t> tokens;
    for (size_t start = 0; start <= text.size();) {
      const size_t end = std::min(text.find(kEndOfText, start), text.size());
      for (const std::string& word : split_into_words(text.substr(start, end - start))) {
        for (const std::string& piece : merge_bytes(word)) tokens.push_back(look_up(tokens_, piece));
      }
      if (end < text.size()) tokens.push_back(look_up(tokens_, std::string(kEndOfText)));
      start = end + kEndOfText.size();
    }
    return tokens;
  }

  /// A token may end within a character.
  const std::string& decode(int32_t token) const { return look_up(texts_, token); }

 private:
  using Pair = std::pair<std::string, std::string>;
  static constexpr std::string_view kEndOfText = "<|endoftext|>";

  template <typename Key, typename Value>
  static const Value& look_up(const std::map<Key, Value>& map, const Key& key) {
    if (!map.contains(key)) throw std::runtime_error("vocab.json lacks a token that the model or merges.txt has");
    return map.at(key);
  }

  /// The files spell each byte as one printable character: itself in Latin-1, or else the next unused one from U+0100.
  static std::string bytes_of(const std::string& spelling) {
    static const std::string unprintable = [] {
      std::string bytes;
      for (int byte = 0; byte < 256; ++byte) {
        if (byte <= 0x20 || (byte >= 0x7f && byte <= 0xa0) || byte == 0xad) bytes += static_cast<char>(byte);
      }
      return bytes;
    }();

    std::string bytes;
    for (const char32_t character : std::filesystem::path(std::u8string(spelling.begin(), spelling.end())).u32string())
      bytes += character < 256 ? static_cast<char>(character) : unprintable.at(character - 256);
    return bytes;
  }

  /// Tokens never reach across these words, each of which takes the space before it.
  static std::vector<std::string> split_into_words(const std::string& text) {
    const std::string word = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
    const auto units = [](const std::string& string) { return reinterpret_cast<PCRE2_SPTR>(string.data()); };
    int error = 0;
    size_t error_offset = 0;
    const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> pattern(
        pcre2_compile(units(word), word.size(), PCRE2_UTF | PCRE2_UCP, &error, &error_offset, nullptr),
        pcre2_code_free);
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                    pcre2_match_data_free);

    std::vector<std::string> words;
    for (size_t start = 0; start < text.size(); start += words.back().size()) {
      if (pcre2_match(pattern.get(), units(text), text.size(), start, 0, match.get(), nullptr) < 0)
        throw std::runtime_error("the prompt is not UTF-8");
      words.push_back(text.substr(start, pcre2_get_ovector_pointer(match.get())[1] - start));
    }
    return words;
  }

  /// Starts from single bytes, and joins the neighbours that come first in merges.txt for as long as there are any.
  std::vector<std::string> merge_bytes(const std::string& word) const {
    std::vector<std::string> pieces;
    for (const char byte : word) pieces.emplace_back(1, byte);
    for (;;) {
      size_t best_rank = ranks_.size();
      auto best = pieces.end();
      for (auto left = pieces.begin(); left + 1 < pieces.end(); ++left) {
        const auto found = ranks_.find({left[0], left[1]});
        if (found == ranks_.end() || found->second >= best_rank) continue;
        best_rank = found->second;
        best = left;
      }
      if (best == pieces.end()) return pieces;
      best[0] += best[1];
      pieces.erase(best + 1);
    }
  }

  std::map<std::string, int32_t> tokens_;
  std::map<int32_t, std::string> texts_;
  std::map<Pair, size_t> ranks_;
};
