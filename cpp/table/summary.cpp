#include "table/summary.hpp"

#include <stdexcept>

namespace rowfeed {
namespace {

// A token that is rare so far may yet become common, so many more are kept than are wanted.
constexpr size_t kSpareTokens = 4, kFewestTokensKept = 1 << 16;

void bound(const ColumnRequest& request, Counter& values) {
  if (request.tokenizer == Tokenizer::kNone) return values.give_up_beyond(request.most_values);
  const size_t kept = std::max(kSpareTokens * request.most_values, kFewestTokensKept);
  if (values.entries.size() > 2 * kept) values.keep_commonest(kept);
}

// `std::floor` is a call where the processor's instruction for it cannot be assumed.
bool is_fraction(double value) { return std::fabs(value) < 0x1p52 && value != double(int64_t(value)); }

// Before the moments are merged.
void merge_first_days(ColumnSummary& summary, double low, uint64_t count) {
  const double ours = std::floor(summary.moments.low), theirs = std::floor(low);
  summary.on_first_day = summary.on_first_day * (ours <= theirs) + count * (theirs <= ours);
}

// Adds one column of each strip to its summary.
class Tally {
 public:
  Tally(Strip& strip, ColumnReader& reader, const ColumnRequest& request, uint64_t rows_before,
        ColumnSummary& summary)
      : strip_(strip), reader_(reader), request_(request), rows_before_(rows_before), summary_(summary) {}

  void add() {
    if (request_.tokenizer == Tokenizer::kNone) {
      add_cells();
    } else {
      add_tokens();
    }
    bound(request_, summary_.values);
  }

 private:
  void add_cells() {
    const bool holds_text = strip_.holds_text(request_.column), gave_up = summary_.values.gave_up();
    // Once a column of stored reals has too many values, spelling out more of them tells nothing.
    const bool counts = request_.most_values && !(gave_up && summary_.fractions && !holds_text);
    if (counts) count_values();
    const bool by_code = counts && holds_text && !gave_up && request_.date_format.empty();
    const double *begin = reader_.values, *end = begin + (by_code ? kinds_by_code() : kinds_by_parsing());
    summary_.kinds[kNumber].count += uint64_t(end - begin);
    if (!request_.date_format.empty() && begin != end) {
      const double day = std::floor(*std::min_element(begin, end));
      merge_first_days(summary_, day, uint64_t(std::count_if(begin, end, [&](double v) { return v < day + 1; })));
    }
    summary_.moments.add(begin, size_t(end - begin));
    if (request_.most_values) summary_.fractions += uint64_t(std::count_if(begin, end, is_fraction));
  }

  void count_values() {
    Counter& values = summary_.values;
    int32_t* codes = reader_.codes;
    const size_t size = strip_.size;
    if (values.gave_up()) {
      reader_.read_categories(request_.column);
      for (size_t i = 0; i < size; ++i)
        if (!reader_.texts[i].empty()) values.add(reader_.texts[i], 1, 0);
      return;
    }
    reader_.look_up(request_.column, values.texts);
    size_t fresh[kStripRows], count = 0;
    for (size_t i = 0; i < size; ++i) {
      fresh[count] = i;
      count += codes[i] == Dictionary::kAbsent;
    }
    for (size_t k = 0; k < count; ++k) codes[fresh[k]] = values.add(reader_.texts[fresh[k]], 0, row(fresh[k]));
    int32_t filled[kStripRows];
    count = 0;
    for (size_t i = 0; i < size; ++i) {
      filled[count] = codes[i];
      count += codes[i] != ColumnReader::kGap;
    }
    Counter::Entry* entries = values.entries.data();
    for (size_t k = 0; k < count; ++k) ++entries[filled[k]].count;
    size_t changes = 0;
    for (size_t k = 1; k < count; ++k) changes += filled[k] != filled[k - 1];
    summary_.changes += changes;
  }

  // These two note the cells that are not numbers, and move the others to the front of `reader_.values`.
  size_t kinds_by_parsing() {
    reader_.read_numbers(request_.column, request_.date_format);
    double* values = reader_.values;
    const size_t size = strip_.size, first = size_t(std::find_if_not(values, values + size, fits_float) - values);
    // Gaps come at random, so they are listed, and then left out, without a branch.
    size_t odd[kStripRows], count = 0, numbers = first;
    for (size_t i = first; i < size; ++i) {
      odd[count] = i;
      count += !fits_float(values[i]);
    }
    for (size_t k = 0; k < count; ++k)
      if (const Kind kind = reader_.look_closer(odd[k]); kind != kNumber) note(kind, odd[k], 1);
    for (size_t i = first; i < size; ++i) numbers += fits_float(values[numbers] = values[i]);
    return numbers;
  }

  // Each distinct text is parsed once.
  size_t kinds_by_code() {
    const Dictionary& texts = summary_.values.texts;
    meanings_.resize(texts.size() - ColumnReader::kGap, {kKinds, 0});
    Meaning* meanings = meanings_.data() - ColumnReader::kGap;
    meanings[ColumnReader::kGap].kind = kBlank;
    const int32_t* codes = reader_.codes;
    const size_t size = strip_.size;
    size_t unknown[kStripRows], count = 0;
    for (size_t i = 0; i < size; ++i) {
      unknown[count] = size_t(codes[i]);
      count += meanings[codes[i]].kind == kKinds;
    }
    for (size_t k = 0; k < count; ++k)
      if (meanings[unknown[k]].kind == kKinds) meanings[unknown[k]] = reader_.meaning(texts[unknown[k]]);
    constexpr int kBits = 12;  // for each kind's count, so that all fit one register
    constexpr uint64_t kMask = (1 << kBits) - 1;
    static_assert(kNumber == 0 && kKinds * kBits <= 64 && kStripRows <= kMask);
    uint64_t counts = 0;
    for (size_t i = 0; i < size; ++i) {
      reader_.values[counts & kMask] = meanings[codes[i]].value;
      counts += uint64_t(1) << kBits * meanings[codes[i]].kind;
    }
    for (const Kind kind : {kBlank, kMarker, kWord, kInfinite})
      if (const uint64_t cells = counts >> kBits * kind & kMask) {
        const auto is_one = [&](int32_t code) { return meanings[code].kind == kind; };
        note(kind, size_t(std::find_if(codes, codes + size, is_one) - codes), cells);
      }
    return counts & kMask;
  }

  void add_tokens() {
    reader_.read_prose(request_.column, true);
    std::vector<Cell> tokens;
    for (size_t i = 0; i < strip_.size; ++i) {
      tokens.clear();
      tokenize(reader_.texts[i], request_.tokenizer, SIZE_MAX, strip_.scratch, tokens);
      for (const Cell token : tokens) summary_.values.add(token, 1, 0);
      ++summary_.kinds[tokens.empty() ? kBlank : kWord].count;
    }
  }

  void note(Kind kind, size_t first_slot, uint64_t cells) {
    auto& sighting = summary_.kinds[kind];
    if (sighting.count == 0) sighting = {0, row(first_slot), reader_.excerpt(first_slot)};
    sighting.count += cells;
  }

  uint64_t row(size_t slot) const { return rows_before_ + strip_.rows[slot]; }

  Strip& strip_;
  ColumnReader& reader_;
  const ColumnRequest& request_;
  uint64_t rows_before_;
  ColumnSummary& summary_;
  std::vector<Meaning> meanings_;  // by code, from `kGap` on; `kKinds` until it is worked out
};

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
};

}  // namespace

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
  for (size_t k = 0; k < requests_.size(); ++k) tallies.emplace_back(strip, reader, requests_[k], rows, columns[k]);
  while (strip.advance(faults))
    for (Tally& tally : tallies) tally.add();
  rows += strip.total_rows;
  return faults;
}

void Summary::merge(const Summary& later) {
  if (later.columns.size() != columns.size() || &later == this)
    throw std::invalid_argument("summaries differ");
  for (size_t k = 0; k < columns.size(); ++k) {
    ColumnSummary& ours = columns[k];
    const ColumnSummary& theirs = later.columns[k];
    for (int kind = 0; kind < kKinds; ++kind) {
      auto& sighting = ours.kinds[kind];
      if (sighting.count == 0)
        sighting = {0, rows + theirs.kinds[kind].first_row, theirs.kinds[kind].first_text};
      sighting.count += theirs.kinds[kind].count;
    }
    merge_first_days(ours, theirs.moments.low, theirs.on_first_day);
    ours.moments.merge(theirs.moments);
    ours.values.merge(theirs.values, rows);
    bound(requests_[k], ours.values);
    ours.fractions += theirs.fractions;
    ours.changes += theirs.changes;
  }
  rows += later.rows;
}

std::string Summary::dump() const {
  Writer out;
  out.value(rows);
  for (const ColumnSummary& column : columns) {
    for (const auto& sighting : column.kinds) {
      out.value(sighting.count);
      out.value(sighting.first_row);
      out.text(sighting.first_text);
    }
    out.value(column.moments);
    out.value(column.on_first_day);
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
    for (auto& sighting : column.kinds)
      sighting = {in.value<uint64_t>(), in.value<uint64_t>(), std::string(in.text())};
    column.moments = in.value<Moments>();
    column.on_first_day = in.value<uint64_t>();
    column.fractions = in.value<uint64_t>();
    column.changes = in.value<uint64_t>();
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
