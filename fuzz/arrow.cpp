// Arrow's buffers into the sinks. As in `arrow_rows`, they are long enough and nothing more is known of them.
#include <deque>

#include "inputs/beside.hpp"
#include "sinks.hpp"

class Buffers {
 public:
  explicit Buffers(Input& input) : input_(input) {}

  ArrowColumn column(size_t count) {
    ArrowColumn column;
    column.type = ArrowColumn::Type(input_.number(ArrowColumn::kFloat32, ArrowColumn::kString));
    column.first = input_.number(0, 3), column.step = input_.number(1, 2);
    const size_t elements = count ? column.first + (count - 1) * column.step + 1 : 0;
    column.validity = validity(elements);
    if (column.type != ArrowColumn::kString) {
      const bool is_wide = column.type == ArrowColumn::kFloat64 || column.type == ArrowColumn::kInt64;
      column.values = bytes(elements * (is_wide ? 8 : 4));
      return column;
    }
    if (input_.flag()) {
      column.entries = input_.number(0, 7);
      column.indices = numbers(elements, column.entries, false);
    }
    const size_t size = input_.number(0, 255);
    column.bytes = {bytes(size), size};
    column.values = numbers((column.indices ? column.entries : elements) + 1, size, true);
    return column;
  }

  ArrowColumn lists(size_t count) {
    const size_t items = input_.number(0, 31) * (input_.number(0, 15) == 15 ? 10 : 1);
    ArrowColumn column;
    column.first = input_.number(0, 3);
    column.validity = validity(column.first + count);
    lists_.push_back({numbers(column.first + count + 1, items, true), {this->column(items)}, items});
    column.lists = &lists_.back();
    return column;
  }

 private:
  const char* bytes(size_t size) {
    std::vector<char>& buffer = held_.emplace_back(std::max<size_t>(size, 1));
    input_.ConsumeData(buffer.data(), size);
    return buffer.data();
  }
  const uint8_t* validity(size_t elements) {
    return input_.flag() ? reinterpret_cast<const uint8_t*>(bytes((elements + 7) / 8)) : nullptr;
  }
  // Offsets or indices up to `most`, of which one may be damaged.
  const char* numbers(size_t count, size_t most, bool ascend) {
    std::vector<uint32_t> values(count);
    for (uint32_t& value : values) value = uint32_t(input_.number(0, most));
    if (ascend) std::sort(values.begin(), values.end());
    if (count && input_.number(0, 15) == 15)
      values[input_.number(0, count - 1)] = input_.ConsumeIntegral<uint32_t>();
    const auto* begin = reinterpret_cast<const char*>(values.data());
    return held_.emplace_back(begin, begin + 4 * count).data();
  }

  Input& input_;
  std::deque<std::vector<char>> held_;
  std::deque<ArrowLists> lists_;
};

void fuzz(Input& input) {
  const Sinks sinks(input);
  const size_t stored = input.number(1, 24) * (sinks.fewest_rows ? 10 : 1);
  const bool is_beside = input.flag();
  std::vector<int64_t> picks(sinks.fewest_rows ? sinks.fewest_rows : input.flag() * stored);
  for (size_t row = 0; row < picks.size(); ++row)
    picks[row] = int64_t(row < 24 ? input.number(0, stored - 1) : row % stored);
  Buffers buffers(input);
  const std::vector<ArrowColumn> arrays{input.flag() ? buffers.lists(stored) : buffers.column(stored), {}};
  const auto open = [&](bool portable) {
    return std::make_unique<ArrowStrip>(arrays, picks.empty() ? nullptr : picks.data(),
                                        picks.empty() ? stored : picks.size(), NumberFormat{}, portable);
  };
  try {
    sinks.check([&](bool portable) -> std::unique_ptr<Strip> {
      if (!is_beside) return open(portable);
      return std::make_unique<StripBeside>(open(portable), open(portable), std::vector<size_t>{1, 2});
    });
  } catch (const std::invalid_argument&) {
  }
}
