// Packing, resampling and copying rows, in any shape that their bindings let through.
#include <cstring>
#include <numeric>

#include "input.hpp"
#include "order.hpp"
#include "packing.hpp"
#include "resample.hpp"
#include "rows.hpp"

using namespace rowfeed;
using Indices = std::vector<int64_t>;

template <class T>
std::vector<T> any_values(Input& input, size_t count) {
  std::vector<T> values(count);
  if (count) input.ConsumeData(values.data(), count * sizeof(T));
  return values;
}

Indices any_indices(Input& input, size_t count, size_t most) {
  Indices indices(count);
  for (int64_t& index : indices) index = int64_t(input.number(0, most));
  return indices;
}

void fit(Input& input) {
  const size_t capacity = input.number(0, 255);
  const Indices sizes = any_indices(input, input.number(0, 100), capacity);
  Indices blocks(sizes.size(), -1), filled;
  best_fit(sizes.data(), sizes.size(), int64_t(capacity), blocks.data());
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (size_t(blocks[i]) == filled.size()) filled.push_back(0);
    CHECK(size_t(filled.at(size_t(blocks[i])) += sizes[i]) <= capacity);
  }
}

template <class Token>
void pack(Input& input) {
  const size_t count = input.number(1, 3), length = input.number(0, 40);
  const bool shifts = input.flag();
  const Indices held = any_indices(input, count, 45);
  Indices starts, firsts, documents;
  std::vector<int32_t> begins;
  size_t total = 0;
  for (const int64_t size : held) {
    starts.push_back(int64_t(total)), firsts.push_back(int64_t(begins.size()));
    for (int64_t at = input.flag() ? size : 0; at < size; at += input.number(1, 20))
      begins.push_back(int32_t(at));
    documents.push_back(int64_t(begins.size()) - firsts.back());
    total += size_t(size);
  }
  begins.shrink_to_fit();
  const auto tokens = any_values<Token>(input, total);
  const Blocks<Token> blocks{{tokens.data(), starts.data(), held.data()},
                             {begins.data(), firsts.data(), documents.data()},
                             count,
                             length,
                             0,
                             shifts};
  std::vector<Indices> out;
  for (const bool portable : {false, true}) {
    for (int k = 0; k < 3; ++k) out.emplace_back(count * length, portable - 2);
    model_inputs(blocks, {out.end()[-3].data(), out.end()[-2].data(), out.end()[-1].data()}, portable);
  }
  CHECK(std::equal(out.begin(), out.begin() + 3, out.begin() + 3));
}

void resize(Input& input) {
  const auto any_span = [&] {
    const size_t size = input.number(1, 24);
    const auto edge = [&] { return double(size) * double(input.number(0, 65535)) / 65535; };
    return Span{size, input.number(1, 12), edge(), edge()};
  };
  const Span across = any_span(), down = any_span();
  if (across.from == across.to || down.from == down.to) return;
  const size_t x_stride = input.number(3, 4), y_stride = input.number(0, 127);
  const bool transposed = input.flag(), recolours = input.flag(), is_flat = input.flag();
  Colours colours;
  for (auto& shares : colours)
    for (float& share : shares) share = input.ConsumeFloatingPointInRange(-1000.0f, 1000.0f);
  auto bytes = any_values<uint8_t>(input, y_stride * (down.size - 1) + x_stride * (across.size - 1) + 3);
  if (is_flat) std::fill(bytes.begin(), bytes.end(), uint8_t(bytes[0]));
  std::vector<uint8_t> out[2];
  for (const bool portable : {false, true}) {
    out[portable].assign(3 * across.count * down.count, portable);
    resample({bytes.data(), x_stride, y_stride}, across, down, recolours ? &colours : nullptr, transposed,
             out[portable].data(), portable);
  }
  CHECK(out[0] == out[1]);
  CHECK(!is_flat || recolours || out[0] == std::vector(out[0].size(), bytes[0]));
}

void copy(Input& input) {
  const size_t rows = input.number(1, 8), width = input.number(0, 300), length = input.number(1, rows);
  const Indices picks = any_indices(input, input.number(0, 40), rows - length);
  const auto source = any_values<uint8_t>(input, rows * width);
  std::vector<uint8_t> gathered(picks.size() * width), runs(gathered.size() * length), back(source.size());
  gather(source.data(), rows, width, picks.data(), picks.size(), gathered.data());
  gather_runs(source.data(), rows, width, picks.data(), picks.size(), length, runs.data());
  scatter(gathered.data(), rows, width, picks.data(), picks.size(), back.data());
  for (size_t i = 0; i < picks.size(); ++i) {
    const uint8_t* row = source.data() + size_t(picks[i]) * width;
    CHECK(std::equal(row, row + width, back.data() + size_t(picks[i]) * width));
    CHECK(std::equal(row, row + width * length, runs.data() + i * width * length));
  }
}

void pad_rows(Input& input) {
  const size_t size = input.number(0, 100), width = input.number(0, 20);
  const Indices starts = any_indices(input, input.number(0, 20), size);
  Indices lengths, out(starts.size() * width), mask(out.size());
  for (const int64_t start : starts) lengths.push_back(int64_t(input.number(0, size - size_t(start))));
  const auto values = any_values<int32_t>(input, size);
  pad(values.data(), starts.data(), lengths.data(), starts.size(), width, int64_t(7), out.data(),
      mask.data());
  for (size_t at = 0; at < out.size(); ++at) {
    CHECK(mask[at] == (int64_t(at % width) < lengths[at / width]));
    CHECK(out[at] == (mask[at] ? values[size_t(starts[at / width]) + at % width] : 7));
  }
}

void find_marked(Input& input) {
  const bool is_damaged = input.flag();
  const Indices wanted = any_indices(input, input.number(0, 20), 255);
  const auto words = any_values<uint64_t>(input, input.number(0, 6));
  Indices before(words.size() + 1), marked, out(wanted.size());
  for (size_t bit = 0; bit < 64 * words.size(); ++bit) {
    if (words[bit / 64] >> bit % 64 & 1) marked.push_back(int64_t(bit));
    if (bit % 64 == 63)
      before[bit / 64 + 1] = is_damaged ? input.ConsumeIntegral<int16_t>() : int64_t(marked.size());
  }
  try {
    marked_rows(wanted.data(), wanted.size(), words.data(), before.data(), words.size(), out.data());
  } catch (const std::logic_error&) {
    CHECK(is_damaged || size_t(*std::max_element(wanted.begin(), wanted.end())) >= marked.size());
    return;
  }
  for (size_t i = 0; !is_damaged && i < wanted.size(); ++i) CHECK(out[i] == marked.at(size_t(wanted[i])));
}

void fuzz(Input& input) {
  input.one_of({fit, pack<int32_t>, pack<uint16_t>, resize, copy, pad_rows, find_marked})(input);
}
