#include "lazuli/io/files/decompression.h"

#define ZLIB_CONST
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <new>

#include "lazuli/base/status.h"

namespace lazuli {
namespace {

/// A file may ask for a window of up to 2 GiB, as `zstd --long=31` does.
constexpr int kMaxWindowBits = 31;

/// zlib and liblzma describe their buffers with the same fields.
template <typename Stream>
auto with_buffers(Stream& stream, std::string_view& input, std::span<char>& output, const auto& call) {
  stream.next_in = reinterpret_cast<const uint8_t*>(input.data());
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<uint8_t*>(output.data());
  stream.avail_out = output.size();
  const auto result = call();
  input.remove_prefix(input.size() - stream.avail_in);
  output = output.last(stream.avail_out);
  return result;
}

class Gzip final : public Decompressor {
 public:
  Gzip() {
    constexpr int kExpectGzipHeader = 16;
    if (inflateInit2(&stream_, kExpectGzipHeader + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }

  absl::StatusOr<bool> decompress(std::string_view& input, std::span<char>& output) override {
    if (result_ == Z_STREAM_END) {
      if (input.empty()) return true;
      inflateReset(&stream_);
    }
    result_ = with_buffers(stream_, input, output, [&] { return inflate(&stream_, Z_NO_FLUSH); });
    if (result_ == Z_OK || result_ == Z_BUF_ERROR || result_ == Z_STREAM_END) return result_ == Z_STREAM_END;
    return invalid("its gzip data is damaged: %s", stream_.msg != nullptr ? stream_.msg : zError(result_));
  }

 private:
  z_stream stream_ = {};
  int result_ = Z_OK;
};

class Xz final : public Decompressor {
 public:
  Xz() {
    if (lzma_stream_decoder(&stream_, uint64_t{1} << kMaxWindowBits, LZMA_CONCATENATED) != LZMA_OK)
      throw std::bad_alloc();
  }
  ~Xz() override { lzma_end(&stream_); }

  absl::StatusOr<bool> decompress(std::string_view& input, std::span<char>& output) override {
    const lzma_action action = input.empty() ? LZMA_FINISH : LZMA_RUN;
    const lzma_ret result = with_buffers(stream_, input, output, [&] { return lzma_code(&stream_, action); });
    if (result == LZMA_OK || result == LZMA_BUF_ERROR || result == LZMA_STREAM_END) return result == LZMA_STREAM_END;
    const bool lacks_memory = result == LZMA_MEM_ERROR || result == LZMA_MEMLIMIT_ERROR;
    return invalid("its xz data %s", lacks_memory ? "needs too much memory" : "is damaged");
  }

 private:
  lzma_stream stream_ = {};
};

class Zstd final : public Decompressor {
 public:
  Zstd() : context_(ZSTD_createDCtx()) {
    if (context_ == nullptr) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, kMaxWindowBits);
  }
  ~Zstd() override { ZSTD_freeDCtx(context_); }

  absl::StatusOr<bool> decompress(std::string_view& input, std::span<char>& output) override {
    if (input.empty() && has_ended_frame_) return true;
    ZSTD_inBuffer from = {input.data(), input.size(), 0};
    ZSTD_outBuffer to = {output.data(), output.size(), 0};
    const size_t result = ZSTD_decompressStream(context_, &to, &from);
    input.remove_prefix(from.pos);
    output = output.subspan(to.pos);
    if (ZSTD_isError(result) != 0) return invalid("its zstd data is damaged: %s", ZSTD_getErrorName(result));
    has_ended_frame_ = result == 0;
    return has_ended_frame_;
  }

 private:
  ZSTD_DCtx* context_;
  bool has_ended_frame_ = false;
};

}  // namespace

std::unique_ptr<Decompressor> Decompressor::for_file(std::string_view start) {
  if (start.starts_with("\x1F\x8B\x08")) return std::make_unique<Gzip>();
  if (start.starts_with("\3757zXZ")) return std::make_unique<Xz>();
  // The second is a skippable frame, with which pzstd starts its files.
  if (start.starts_with("\x28\xB5\x2F\xFD") || start.starts_with("P*M\x18")) return std::make_unique<Zstd>();
  return nullptr;
}

}  // namespace lazuli
