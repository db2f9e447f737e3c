#include "table/encoder.hpp"

#include <deque>
#include <stdexcept>

#include "values/spelling.hpp"

namespace rowfeed {
namespace {

constexpr int32_t kFirstTokenId = 2;
constexpr size_t kMostReserved = 1 << 22;

static_assert(std::numeric_limits<float>::is_iec559, "a double that is too large must narrow to infinity");
bool is_finite(float value) { return std::fabs(value) <= std::numeric_limits<float>::max(); }

// Filling a column touches every row, and would wait for memory at each. So while a strip is encoded, the
// next one's part of an output is fetched, a share with each column.
class Lookahead {
 public:
  template <class T>
  Lookahead(const Strip& strip, const T* out, size_t width, size_t columns) {
    const size_t first = strip.rows[strip.size - 1] + 1,
                 last = std::min(first + strip.size, strip.total_rows);
    next_ = reinterpret_cast<const char*>(out + first * width);
    left_ = (last - first) * width * sizeof(T);
    share_ = left_ / std::max<size_t>(columns, 1) + 1;
  }

  void step() {
    const size_t size = std::min(share_, left_);
    for (size_t byte = 0; byte < size; byte += kCacheLine) prefetch(next_ + byte);
    next_ += size;
    left_ -= size;
  }

 private:
  const char* next_;
  size_t left_, share_;
};

class StripEncoder {
 public:
  StripEncoder(Strip& strip, const Conventions& conventions, Faults& faults)
      : strip_(strip), reader_(strip, conventions), faults_(faults) {}

  void numbers(const NumberRule& rule, float* out, size_t stride) {
    reader_.read_numbers(checked(rule.column), rule.date_format);
    const size_t size = strip_.size;
    const double shift = rule.shift, scale = rule.scale;
    const double* values = reader_.values;
    // Without branches or strides, these two loops become vector instructions.
    float narrowed[kStripRows];
    int32_t misfits = 0;
    for (size_t i = 0; i < size; ++i) misfits |= !is_finite(narrowed[i] = float(values[i]));
    if (shift != 0 || scale != 1)
      for (size_t i = 0; i < size; ++i)
        misfits |= !is_finite(narrowed[i] = float((values[i] - shift) / scale));
    if (misfits) {
      // Gaps come at random, so they are listed without a branch.
      size_t odd[kStripRows], count = 0;
      for (size_t i = 0; i < size; ++i) {
        odd[count] = i;
        count += int(!fits_float(values[i])) | int(!is_finite(narrowed[i]));
      }
      for (size_t k = 0; k < count; ++k) narrowed[odd[k]] = float(odd_number(rule, odd[k]));
    }
    const size_t* rows = strip_.rows;
    size_t i = 0;
    if (rows[size - 1] - rows[0] == size - 1)
      for (float* at = out + rows[0] * stride; i + 4 < size; i += 4, at += 4 * stride)
        for (size_t k = 0; k < 4; ++k) at[k * stride] = narrowed[i + k];
    for (; i < size; ++i) out[rows[i] * stride] = narrowed[i];
  }

  template <class Store>
  void categories(const CategoryRule& rule, Store store) {
    const size_t size = strip_.size;
    const Cell* texts = reader_.texts;
    const auto category = [&](size_t i) {
      return !rule.all_numbers     ? texts[i]
             : is_marker(texts[i]) ? kEmptyCell
                                   : without_zero_fraction(texts[i]);
    };
    if (const uint64_t buckets = rule.buckets) {
      reader_.read_categories(checked(rule.column));
      for (size_t i = 0; i < size; ++i) {
        const Cell text = category(i);
        store(strip_.rows[i], int64_t(multiply_high(stable_hash(text), buckets) + 1) * !text.empty());
      }
      return;
    }
    reader_.look_up(checked(rule.column), rule.values, rule.wholes.get());
    int32_t* codes = reader_.codes;
    const bool lacks_some = std::count(codes, codes + size, Dictionary::kAbsent);
    for (size_t i = 0; lacks_some && i < size; ++i) {
      if (codes[i] == Dictionary::kAbsent && rule.all_numbers) codes[i] = rule.values.find(category(i));
      if (codes[i] == Dictionary::kAbsent)
        codes[i] = rule.aliases.find(texts[i], rule.values, strip_.scratch);
    }
    for (size_t i = 0; i < size; ++i) store(strip_.rows[i], std::max(codes[i] + 1, 0));
  }

  void text(const TextRule& rule, RaggedOutput& out) {
    reader_.read_prose(checked(rule.column), rule.tokenizer != Tokenizer::kNone);
    for (size_t i = 0; i < strip_.size; ++i) {
      const Cell text = reader_.texts[i];
      int64_t& length = out.lengths[strip_.rows[i]];
      if (rule.tokenizer == Tokenizer::kNone) {
        out.bytes.insert(out.bytes.end(), text.begin(), text.end());
        length = int64_t(text.size());
        continue;
      }
      tokens_.clear();
      tokenize(text, rule.tokenizer, rule.most_tokens, strip_.scratch, tokens_);
      // An unknown token is found at -1, and so gets id 1.
      for (const Cell token : tokens_) out.ids.push_back(rule.tokens.find(token) + kFirstTokenId);
      length = int64_t(tokens_.size());
    }
  }

  template <class T>
  void labels(const LabelRule& rule, T* out, size_t stride) {
    const size_t size = strip_.size;
    int32_t* codes = reader_.codes;
    const bool by_text = rule.texts.size() > 0;
    if (by_text) {
      reader_.look_up(checked(rule.column), rule.texts);
      std::replace(codes, codes + size, ColumnReader::kGap,
                   rule.texts.find(kEmptyCell));  // a map may name it
    }
    if (!by_text || *std::min_element(codes, codes + size) < 0)
      reader_.read_numbers(checked(rule.column), {});
    for (size_t i = 0; i < size; ++i)
      out[strip_.rows[i] * stride] =
          T(by_text && codes[i] >= 0 ? rule.text_outputs[size_t(codes[i])] : label_by_value(rule, i));
  }

 private:
  size_t checked(size_t column) const {
    if (column >= strip_.columns) throw std::out_of_range("no such column");
    return column;
  }

  double fault(size_t column, size_t slot, const char* problem) {
    faults_.push_back({int64_t(strip_.row_of(slot)), int64_t(column), problem, reader_.excerpt(slot)});
    return 0;
  }

  Kind kind_of(size_t slot) { return fits_float(reader_.values[slot]) ? kNumber : reader_.look_closer(slot); }

  double odd_number(const NumberRule& rule, size_t slot) {
    const Kind kind = kind_of(slot);
    if (kind == kBlank || kind == kMarker) return rule.fill ? *rule.fill : fault(rule.column, slot, "gap");
    if (kind == kWord) return fault(rule.column, slot, rule.date_format.empty() ? "word" : "not_a_date");
    const double scaled = (reader_.values[slot] - rule.shift) / rule.scale;
    return kind == kNumber && fits_float(scaled) ? scaled : fault(rule.column, slot, "infinite");
  }

  double label_by_value(const LabelRule& rule, size_t slot) {
    const Kind kind = kind_of(slot);
    if (kind == kBlank || (kind == kMarker && rule.numeric)) return fault(rule.column, slot, "no_label");
    const bool closed = rule.low > rule.high;
    if (kind != kNumber)
      return fault(rule.column, slot,
                   closed              ? rule.refusal.c_str()
                   : kind == kInfinite ? "infinite"
                                       : "word");
    const double value = reader_.values[slot];
    const auto& known = rule.values;
    // Classes that are 0..K-1 need no search.
    if (value >= 0 && value < double(known.size()) && known[size_t(value)].first == value)
      return known[size_t(value)].second;
    const auto found =
        std::partition_point(known.begin(), known.end(), [&](auto& pair) { return pair.first < value; });
    if (found != known.end() && found->first == value) return found->second;
    return value >= rule.low && value <= rule.high ? value : fault(rule.column, slot, rule.refusal.c_str());
  }

  Strip& strip_;
  ColumnReader reader_;
  Faults& faults_;
  std::vector<Cell> tokens_;
};

class SequenceEncoder {
 public:
  SequenceEncoder(Strip& strip, const SequenceRule& rule, const Conventions& conventions, Faults& faults,
                  RaggedOutput& out)
      : strip_(strip),
        rule_(rule),
        items_(strip, std::visit([](auto& items) { return items.column; }, rule.items), rule.lists,
               conventions),
        write_(items_, conventions, faults),
        faults_(faults),
        out_(out) {
    out.lengths.assign(strip.total_rows, 0);
  }

  void encode() {
    items_.load(faults_);
    for (size_t i = 0; i < strip_.size; ++i) out_.lengths[strip_.rows[i]] = int64_t(items_.length(i));
    if (const auto* rule = std::get_if<NumberRule>(&rule_.items)) {
      for (float* numbers = room_in(out_.numbers); items_.advance(faults_);)
        write_.numbers(*rule, numbers, 1);
      return;
    }
    for (int32_t* ids = room_in(out_.ids); items_.advance(faults_); ids += items_.size)
      write_.categories(std::get<CategoryRule>(rule_.items),
                        [next = ids](size_t, int64_t code) mutable { *next++ = int32_t(code); });
  }

 private:
  template <class T>
  T* room_in(std::vector<T>& values) const {
    const size_t needed = values.size() + items_.total_rows, rows_done = strip_.rows[strip_.size - 1] + 1;
    // Room for all the rows at this rate spares the copies of growing. A few long lists may mislead.
    const size_t expected = needed * 9 / 8 * strip_.total_rows / rows_done;
    if (needed > values.capacity())
      values.reserve(std::max(needed * 3 / 2, std::min(expected, kMostReserved)));
    values.resize(needed);
    return values.data() + values.size() - items_.total_rows;
  }

  Strip& strip_;
  const SequenceRule& rule_;
  ItemStrip items_;
  StripEncoder write_;
  Faults& faults_;
  RaggedOutput& out_;
};

}  // namespace

size_t Encoder::float_width() const {
  size_t width = numbers.size();
  if (one_hot)
    for (const CategoryRule& rule : categories) width += rule.cardinality();
  return width;
}

Faults Encoder::encode(Strip& strip, Outputs& out) const {
  Faults faults;
  StripEncoder write(strip, *conventions, faults);
  const size_t width = float_width(), codes = categories.size();
  if (one_hot) std::fill_n(out.numeric, strip.total_rows * width, 0.0f);
  out.texts.resize(texts.size());
  for (RaggedOutput& text : out.texts) text.lengths.assign(strip.total_rows, 0);
  out.sequences.resize(sequences.size());
  std::deque<SequenceEncoder> of_lists;
  for (size_t k = 0; k < sequences.size(); ++k)
    of_lists.emplace_back(strip, sequences[k], *conventions, faults, out.sequences[k]);
  while (strip.advance(faults)) {
    size_t place = 0;
    Lookahead floats(strip, out.numeric, width, numbers.size()),
        integers(strip, out.categorical, one_hot ? 0 : codes, codes);
    for (const NumberRule& rule : numbers) {
      floats.step();
      write.numbers(rule, out.numeric + place++, width);
    }
    for (size_t k = 0; k < codes; place += categories[k++].cardinality()) {
      if (one_hot) {
        write.categories(categories[k], [&](size_t row, int64_t code) {
          out.numeric[row * width + place + size_t(code)] = 1;
        });
      } else {
        integers.step();
        write.categories(categories[k],
                         [&](size_t row, int64_t code) { out.categorical[row * codes + k] = code; });
      }
    }
    for (size_t k = 0; k < texts.size(); ++k) write.text(texts[k], out.texts[k]);
    for (SequenceEncoder& sequence : of_lists) sequence.encode();
    for (size_t k = 0; k < labels.size(); ++k) {
      if (out.classes) {
        write.labels(labels[k], out.classes + k, labels.size());
      } else {
        write.labels(labels[k], out.targets + k, labels.size());
      }
    }
    if (weight) write.labels(*weight, out.weights, 1);
  }
  return faults;
}

}  // namespace rowfeed
