#include "table/typed.hpp"

#include <charconv>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace rowfeed {
namespace {

constexpr double kMillisecondsADay = 86'400e3;
// Further from 1970, a double of days no longer tells microseconds apart.
constexpr double kPreciseDays = 65536, kMostDays = 1e8;

int64_t microseconds(double days) {
  const double whole = std::floor(days), rest = (days - whole) * kMillisecondsADay;
  const double within = std::fabs(days) < kPreciseDays ? rest * 1000 + 0.5 : std::floor(rest + 0.5) * 1000;
  return int64_t(whole) * int64_t(kMillisecondsADay * 1000) + int64_t(within);
}

class TypedWriter {
 public:
  TypedWriter(Strip& strip, const Conventions& conventions, Faults& faults)
      : strip_(strip), reader_(strip, conventions), faults_(faults) {}

  void texts(TypedColumn& out) {
    reader_.read_categories(out.column);
    size_t end = out.bytes.size(), room = 0;
    for (size_t i = 0; i < strip_.size; ++i) room += reader_.texts[i].size();
    if (end + room > INT32_MAX) throw std::length_error("a column's text is over 2 GiB in one run of rows");
    out.bytes.resize(end + room + kSlack);
    for (size_t i = 0; i < strip_.size; ++i) {
      const Cell text = reader_.texts[i];
      if (text.empty() || (out.type == TypedColumn::kSpelled && is_marker(text))) continue;
      // A copy of fixed size needs no call.
      if (text.size() <= kSlack) {
        std::memcpy(&out.bytes[end], text.data(), kSlack);
      } else {
        std::memcpy(&out.bytes[end], text.data(), text.size());
      }
      end += text.size();
      out.offsets[strip_.rows[i] + 1] = int32_t(text.size());
      set_valid(out, strip_.rows[i]);
    }
    out.bytes.resize(end);
  }

  void numbers(TypedColumn& out) {
    reader_.read_numbers(out.column, out.date_format);
    if (out.type == TypedColumn::kInteger && strip_.holds_floats(out.column)) out.type = TypedColumn::kFloat;
    has_cells_ = false;
    for (size_t i = 0; i < strip_.size; ++i) {
      if (!fits_float(reader_.values[i]) && !holds_number(out, i)) continue;
      const size_t row = strip_.rows[i];
      const double value = reader_.values[i];
      if (out.type == TypedColumn::kTime) {
        if (std::fabs(value) > kMostDays) continue;
        out.integers[row] = microseconds(value);
      } else {
        out.floats[row] = value;
        if (out.type == TypedColumn::kInteger && !read_whole(out.column, i, out.integers[row]))
          out.type = TypedColumn::kFloat;
      }
      set_valid(out, row);
    }
  }

 private:
  static void set_valid(TypedColumn& out, size_t row) { out.validity[row / 8] |= uint8_t(1 << row % 8); }

  bool holds_number(TypedColumn& out, size_t slot) {
    const Kind kind = reader_.look_closer(slot);
    if (kind == kWord) {
      const char* problem = out.type == TypedColumn::kTime ? "not_a_date" : "word";
      faults_.push_back({int64_t(strip_.rows[slot]), int64_t(out.column), problem, reader_.excerpt(slot)});
    }
    const double value = kind == kNumber || kind == kInfinite ? reader_.values[slot] : kNotANumber;
    if (std::isinf(value) && out.type != TypedColumn::kTime) {
      out.type = TypedColumn::kFloat;
      out.floats[strip_.rows[slot]] = value;
    }
    return std::isfinite(value);
  }

  // Beyond 2^53, only the digits are exact.
  bool read_whole(size_t column, size_t slot, int64_t& out) {
    const double value = reader_.values[slot];
    if (std::fabs(value) < kExactWhole) return double(out = int64_t(value)) == value;
    if (!std::exchange(has_cells_, true)) strip_.cells(column, cells_);
    const Cell text = trimmed(cells_[slot]);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), out);
    return error == std::errc() && end == text.data() + text.size();
  }

  Strip& strip_;
  ColumnReader reader_;
  Faults& faults_;
  Cell cells_[kStripRows];
  bool has_cells_ = false;
};

}  // namespace

Faults read_typed(Strip& strip, const Conventions& conventions, std::vector<TypedColumn>& columns) {
  const size_t rows = strip.total_rows;
  for (TypedColumn& out : columns) {
    if (out.column >= strip.columns) throw std::out_of_range("no such column");
    out.validity.assign(rows / 8 + 1, 0);
    if (out.type >= TypedColumn::kText) out.offsets.assign(rows + 1, 0);
    if (out.type <= TypedColumn::kFloat) out.floats.assign(rows, 0);
    if (out.type == TypedColumn::kInteger || out.type == TypedColumn::kTime) out.integers.assign(rows, 0);
  }
  Faults faults;
  TypedWriter write(strip, conventions, faults);
  while (strip.advance(faults))
    for (TypedColumn& out : columns) out.type >= TypedColumn::kText ? write.texts(out) : write.numbers(out);
  for (TypedColumn& out : columns)
    std::partial_sum(out.offsets.begin(), out.offsets.end(), out.offsets.begin());
  return faults;
}

}  // namespace rowfeed
