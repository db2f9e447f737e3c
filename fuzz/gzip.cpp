// Inflating in steps gives what zlib gives, and so does starting again from each saved place.
#include <zlib.h>

#include <cstring>

#include "gzip/inflate.hpp"
#include "input.hpp"

using namespace rowfeed;
using Bytes = std::vector<uint8_t>;

constexpr size_t kMostText = 80'000, kMostSteps = 6;

// The text as far as zlib finds it sound. Checksums are left out, as they are by `Inflater`.
Bytes by_zlib(Bytes& stored, bool& is_sound) {
  Bytes text(kMostText);
  z_stream stream{};
  inflateInit2(&stream, 31);
  stream.next_in = stored.data(), stream.avail_in = uInt(stored.size());
  stream.next_out = text.data(), stream.avail_out = kMostText;
  int status = Z_STREAM_END;
  for (; status == Z_STREAM_END && stream.avail_in; status = inflate(&stream, Z_NO_FLUSH)) {
    inflateReset(&stream);
    inflateValidate(&stream, 0);
  }
  is_sound = status == Z_STREAM_END;
  text.resize(size_t(stream.next_out - text.data()));
  inflateEnd(&stream);
  return text;
}

struct Step {
  GzipPlace place;
  Bytes stored, buffer, text;
};

void fuzz(Input& input) {
  const bool portable = input.flag(), is_place_damaged = input.number(0, 15) == 15;
  const size_t wanted = input.one_of({40'000, 5000, 700, 270}) + input.number(0, 255);
  const size_t given = input.flag() ? SIZE_MAX : input.number(1, 255) * 4;
  GzipPlace place{};
  if (is_place_damaged) input.ConsumeData(&place, sizeof place);
  Bytes stored = input.rest<uint8_t>(), text(kWindowBytes);
  bool is_sound = false;
  const Bytes expected = is_place_damaged ? Bytes() : by_zlib(stored, is_sound);

  std::vector<Step> steps;
  try {
    for (size_t at = 0; steps.size() < kMostSteps && text.size() < kMostText;) {
      const uint8_t* const from = stored.data() + at;
      Step step{place, Bytes(from, from + std::min(given, stored.size() - at)), {}, {}};
      step.buffer.resize(kWindowBytes + wanted + kOverrunBytes);
      std::copy(text.end() - kWindowBytes, text.end(), step.buffer.begin());
      uint8_t* const out = step.buffer.data() + kWindowBytes;
      Bytes used(kWindowBytes);
      Inflater inflater(step.stored.data(), step.stored.size(), place, out, wanted, used.data());
      Inflater::run(&inflater, 1, portable);
      CHECK(inflater.consumed() <= step.stored.size());
      if (!inflater.consumed() && !inflater.produced()) {
        CHECK(!is_sound || given != SIZE_MAX || text.size() - kWindowBytes == expected.size());
        break;
      }
      step.text.assign(out, out + inflater.produced());
      text.insert(text.end(), step.text.begin(), step.text.end());
      // An index keeps only the bytes of the window that were marked.
      for (auto byte = used.begin(); byte != used.end();) {
        const void* const mark = std::memchr(&*byte, 255, size_t(used.end() - byte));
        const auto next =
            mark ? used.begin() + (static_cast<const uint8_t*>(mark) - used.data()) : used.end();
        std::fill_n(step.buffer.begin() + (byte - used.begin()), next - byte, 0);
        byte = std::find(next, used.end(), 0);
      }
      std::fill_n(out, wanted + kOverrunBytes, 0);
      steps.push_back(std::move(step));
      at += inflater.consumed();
      place = inflater.place();
    }
  } catch (const std::invalid_argument&) {
    CHECK(!is_sound);
  }
  const size_t common = std::min(expected.size(), text.size() - kWindowBytes);
  CHECK(std::equal(expected.data(), expected.data() + common, text.data() + kWindowBytes));

  std::vector<Inflater> again;
  again.reserve(steps.size());
  for (Step& step : steps)
    again.emplace_back(step.stored.data(), step.stored.size(), step.place, step.buffer.data() + kWindowBytes,
                       wanted);
  Inflater::run(again.data(), again.size(), !portable);
  for (size_t k = 0; k < steps.size(); ++k) {
    CHECK(again[k].produced() >= std::min(wanted, steps[k].text.size()));
    const size_t size = std::min(again[k].produced(), steps[k].text.size());
    CHECK(
        std::equal(steps[k].text.data(), steps[k].text.data() + size, steps[k].buffer.data() + kWindowBytes));
  }
}
