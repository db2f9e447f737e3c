#include "table/summary.hpp"

#include <deque>
#include <stdexcept>

#include "table/tally.hpp"

namespace rowfeed {
namespace {

// A token that is rare so far may yet become common, so many more are kept than are wanted.
constexpr size_t kSpareTokens = 4, kFewestTokensKept = 1 << 16;

using Sighting = ColumnSummary::Sighting;

struct Writer {
  std::string bytes;
  template <class T>
  void value(const T& plain) {
    bytes.append(reinterpret_cast<const char*>(&plain), sizeof plain);
  }
  void text(std::string_view text) {
    value(uint64_t(text.size()));
    bytes.append(text);
  }
  void sighting(const Sighting& seen) {
    value(seen.count);
    value(seen.first_row);
    text(seen.first_text);
  }
};

struct Parser {
  std::string_view rest;
  std::string_view take(uint64_t size) {
    if (size > rest.size()) throw std::invalid_argument("the summary is cut short");
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
  }
  template <class T>
  T value() {
    return rowfeed::load<T>(take(sizeof(T)).data());
  }
  std::string_view text() { return take(value<uint64_t>()); }
  Sighting sighting() { return {value<uint64_t>(), value<uint64_t>(), std::string(text())}; }
};

}  // namespace

void ColumnSummary::bound(const ColumnRequest& request) {
  if (values.gave_up()) meanings = std::vector<Meaning>();
  if (request.tokenizer == Tokenizer::kNone)
    return values.give_up_beyond(request.most_values, request.most_bytes ? request.most_bytes : SIZE_MAX);
  const size_t kept = std::max(kSpareTokens * request.most_values, kFewestTokensKept);
  if (values.entries.size() > 2 * kept) values.keep_commonest(kept);
}

void ColumnSummary::merge_first_days(double low, uint64_t count) {
  const double ours = std::floor(moments.low), theirs = std::floor(low);
  on_first_day = on_first_day * (ours <= theirs) + count * (theirs <= ours);
}

void ColumnSummary::note_day(double day) {
  const auto place = std::lower_bound(first_days.begin(), first_days.end(), day);
  if (place == first_days.end() || *place == day) return;
  std::copy_backward(place, first_days.end() - 1, first_days.end());
  *place = day;
}

void Moments::add(const double* values, size_t size) {
  if (size == 0) return;
  // Sums about a nearby value keep their precision, and two lanes keep the adder busy.
  const double centre = values[0];
  double sums[2] = {}, squared[2] = {}, lows[2] = {centre, centre}, highs[2] = {centre, centre};
  for (size_t i = size % 2; i < size; i += 2)
    for (size_t lane = 0; lane < 2; ++lane) {
      const double value = values[i + lane];
      sums[lane] += value - centre;
      squared[lane] += (value - centre) * (value - centre);
      lows[lane] = lows[lane] < value ? lows[lane] : value;
      highs[lane] = highs[lane] > value ? highs[lane] : value;
    }
  const double sum = sums[0] + sums[1], shift = sum / double(size);
  merge({double(size), centre + shift, std::max(0.0, squared[0] + squared[1] - sum * shift),
         std::min(lows[0], lows[1]), std::max(highs[0], highs[1])});
}

void Moments::merge(const Moments& other) {
  if (other.count == 0) return;
  const double gap = other.mean - mean, share = other.count / (count + other.count);
  mean += gap * share;
  squares += other.squares + gap * gap * count * share;
  count += other.count;
  low = std::min(low, other.low);
  high = std::max(high, other.high);
}

Faults Summary::add(Strip& strip) {
  for (const ColumnRequest& request : requests_)
    if (request.column >= strip.columns) throw std::out_of_range("no such column");
  Faults faults;
  ColumnReader reader(strip, *conventions_);
  std::vector<Tally> tallies;
  std::deque<ListTally> of_lists;
  for (size_t k = 0; k < requests_.size(); ++k) {
    if (requests_[k].lists) {
      of_lists.emplace_back(strip, *conventions_, requests_[k], rows, columns[k]);
    } else {
      tallies.emplace_back(strip, reader, requests_[k], rows, columns[k]);
    }
  }
  while (strip.advance(faults)) {
    for (Tally& tally : tallies) tally.add();
    for (ListTally& tally : of_lists) tally.add();
  }
  rows += strip.total_rows;
  return faults;
}

void Summary::marks(Strip& strip, double* out) const {
  std::fill_n(out, requests_.size() * strip.total_rows, kNotANumber);
  ColumnReader reader(strip, *conventions_);
  for (Faults faults; strip.advance(faults);)
    for (size_t k = 0; k < requests_.size(); ++k) {
      const ColumnRequest& request = requests_[k];
      if (request.tokenizer != Tokenizer::kNone) continue;
      if (Extent extents[kStripRows]; strip.lists(request.column, extents)) {
        for (size_t i = 0; i < strip.size; ++i)
          out[k * strip.total_rows + strip.rows[i]] = double(extents[i].end - extents[i].begin);
        continue;
      }
      reader.read_numbers(request.column, request.date_format);
      const bool hashes = request.date_format.empty() && strip.holds_text(request.column);
      if (hashes) strip.cells(request.column, reader.texts);
      for (size_t i = 0; i < strip.size; ++i) {
        double& mark = out[k * strip.total_rows + strip.rows[i]];
        if (fits_float(reader.values[i]))
          mark = reader.values[i];
        else if (hashes)
          mark = double(stable_hash(reader.texts[i])) / 0x1p64;
      }
    }
}

void Summary::merge(const Summary& later) {
  if (later.columns.size() != columns.size() || &later == this)
    throw std::invalid_argument("summaries differ");
  for (size_t k = 0; k < columns.size(); ++k) {
    ColumnSummary& ours = columns[k];
    const ColumnSummary& theirs = later.columns[k];
    const auto add = [&](Sighting& sighting, const Sighting& next) {
      if (sighting.count == 0) sighting = {0, rows + next.first_row, next.first_text};
      sighting.count += next.count;
    };
    for (int kind = 0; kind < kKinds; ++kind) add(ours.kinds[kind], theirs.kinds[kind]);
    add(ours.bad_lists, theirs.bad_lists);
    ours.merge_first_days(theirs.moments.low, theirs.on_first_day);
    for (const double day : theirs.first_days) ours.note_day(day);
    ours.moments.merge(theirs.moments);
    ours.values.merge(theirs.values, rows);
    ours.bound(requests_[k]);
    ours.fractions += theirs.fractions;
    ours.changes += theirs.changes;
  }
  rows += later.rows;
}

void Summary::adopt(const Summary& part, const std::vector<size_t>& places) {
  for (size_t k = 0; k < places.size(); ++k) columns.at(places[k]) = part.columns.at(k);
  rows = part.rows;
}

std::string Summary::dump() const {
  Writer out;
  out.value(rows);
  for (const ColumnSummary& column : columns) {
    for (const Sighting& seen : column.kinds) out.sighting(seen);
    if (requests_[size_t(&column - columns.data())].lists) out.sighting(column.bad_lists);
    out.value(column.moments);
    out.value(column.on_first_day);
    out.value(column.first_days);
    out.value(column.fractions);
    out.value(column.changes);
    const Counter& values = column.values;
    out.text({reinterpret_cast<const char*>(values.sketch.data()), values.sketch.size()});
    out.value(uint64_t(values.entries.size()));
    for (size_t k = 0; k < values.entries.size(); ++k) {
      out.value(values.entries[k]);
      out.text(values.texts[k]);
    }
  }
  return std::move(out.bytes);
}

void Summary::load(std::string_view bytes) {
  Parser in{bytes};
  rows = in.value<uint64_t>();
  for (ColumnSummary& column : columns) {
    for (Sighting& seen : column.kinds) seen = in.sighting();
    if (requests_[size_t(&column - columns.data())].lists) column.bad_lists = in.sighting();
    column.moments = in.value<Moments>();
    column.on_first_day = in.value<uint64_t>();
    column.first_days = in.value<decltype(column.first_days)>();
    column.fractions = in.value<uint64_t>();
    column.changes = in.value<uint64_t>();
    column.meanings.clear();
    Counter& values = column.values = {};
    const std::string_view sketch = in.text();
    if (!sketch.empty() && sketch.size() != size_t(1) << Counter::kSketchBits)
      throw std::invalid_argument("bad sketch");
    values.sketch.assign(sketch.begin(), sketch.end());
    auto left = in.value<uint64_t>();
    values.texts.reserve(std::min<uint64_t>(left, in.rest.size()));
    for (; left; --left) {
      values.entries.push_back(in.value<Counter::Entry>());
      values.texts.add(in.text());
    }
  }
  if (!in.rest.empty()) throw std::invalid_argument("the summary has other columns");
}

}  // namespace rowfeed
