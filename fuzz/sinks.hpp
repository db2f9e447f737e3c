// Any input's rows into the three sinks, which must give the same with and without vector instructions.
#pragma once

#include <numeric>

#include "input.hpp"
#include "inputs/constants.hpp"
#include "table/encoder.hpp"
#include "table/summary.hpp"
#include "table/typed.hpp"

using namespace rowfeed;

// Where rows start and end, as `check_rows` lets them through.
struct Spans {
  std::vector<int64_t> starts, limits;

  void add(size_t start, size_t limit) { starts.push_back(int64_t(start)), limits.push_back(int64_t(limit)); }
  size_t size() const { return starts.size(); }
  // Short inputs reach a second strip this way.
  void repeat_to(size_t count) {
    for (size_t row = 0; size() && size() < count; ++row) add(size_t(starts[row]), size_t(limits[row]));
  }
};

inline Spans lines_of(Cell text) {
  Spans lines;
  for (size_t start = 0, limit; start < text.size(); start = limit)
    lines.add(start, limit = std::min(text.find_first_of("\r\n", start), text.size() - 1) + 1);
  return lines;
}

class Sinks {
 public:
  using Open = std::function<std::unique_ptr<Strip>(bool portable)>;

  explicit Sinks(Input& input)
      : sink_(input.number(0, 2)),
        is_list_(input.flag()),
        has_constant_(input.flag()),
        is_strict_(input.flag()),
        most_(input.one_of({1000, 3, 0})),
        damage_(input.number(0, 65535)),
        date_(input.one_of({"", "", "", "iso", "dmy", "%d %b %Y"})),
        separators_(input.one_of({"|;, ", ";", " "})),
        tokenizer_(input.one_of({Tokenizer::kNone, Tokenizer::kNone, Tokenizer::kWord, Tokenizer::kChar})),
        fewest_rows(input.number(0, 31) == 31 ? kStripRows + 5 : 0) {
    conventions_->normalize = [](std::vector<std::string>&) {};
    if (input.flag()) conventions_->missing_words.add("x"), conventions_->missing_numbers = {9};
    if (input.flag()) conventions_->amounts[0] = {{',', '.'}, input.one_of({"%", "$", ""}), input.flag()};
  }

  void use_lists() { is_list_ = true; }

  void check(const Open& open_rows) const {
    const Open open = [&](bool portable) -> std::unique_ptr<Strip> {
      if (!has_constant_) return open_rows(portable);
      return std::make_unique<StripWithConstants>(open_rows(portable), std::vector<std::string>{"7"});
    };
    const auto sink = sink_ == 0 ? &Sinks::summarised : sink_ == 1 ? &Sinks::encoded : &Sinks::typed;
    CHECK((this->*sink)(*open(false), false) == (this->*sink)(*open(true), true));
  }

 private:
  template <class T>
  static void append(std::string& out, const std::vector<T>& values) {
    out.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
  }

  static std::string listed(const Faults& faults, const Strip& strip) {
    std::string out;
    for (const Fault& fault : faults) {
      CHECK(size_t(fault.row) < strip.total_rows && fault.column < int64_t(strip.columns));
      out += std::to_string(fault.row) + fault.problem + fault.text;
    }
    return out;
  }

  std::string summarised(Strip& strip, bool portable) const {
    std::vector<ColumnRequest> requests;
    for (size_t column = 0; column < strip.columns; ++column) {
      requests.push_back({column, most_, date_, tokenizer_, 0, {}});
      if (is_list_) requests.back().lists = ListRule{separators_, most_ % 1000, portable};
    }
    Summary summary(requests, conventions_);
    if (damage_ % 16 == 1) {
      std::vector<double> marks(requests.size() * strip.total_rows);
      std::string out;
      summary.marks(strip, marks.data());
      return append(out, marks), out;
    }
    const Faults faults = summary.add(strip);
    for (const ColumnSummary& column : summary.columns) {
      size_t cells = 0;
      for (const auto& kind : column.kinds) cells += kind.count;
      CHECK(is_list_ || cells + faults.size() == strip.total_rows);
    }
    if (damage_ % 16 == 2) load_again(summary);
    return listed(faults, strip) + summary.dump();
  }

  void load_again(Summary summary) const {
    std::string stored = summary.dump();
    if (is_strict_) ++stored[damage_ / 16 % stored.size()];
    try {
      Summary loaded = summary.blank();
      loaded.load(stored);
      CHECK(loaded.dump() == stored);
      loaded.merge(summary);
      summary.merge(loaded);
    } catch (const std::invalid_argument&) {
      CHECK(is_strict_);
    }
  }

  std::string encoded(Strip& strip, bool portable) const {
    static const Dictionary known({"a", "1", "2.50", "True", "007", "2024-03-10", "12345678901234567890"});
    static const CategoryRule categories[] = {{0, known, 0, false}, {0, known, 0, true}};
    Encoder encoder{conventions_, {}, {}, {}, {}, {}, {}, is_strict_, most_ != 0};
    const ListRule lists{separators_, most_ % 1000, portable};
    for (size_t column = 0; column < strip.columns; ++column) {
      const NumberRule number{column, date_, 1, 0.5, is_strict_ ? std::nullopt : std::optional(0.0)};
      CategoryRule category = categories[damage_ % 2];
      category.column = column, category.buckets = most_ % 1000;
      if (is_list_) {
        encoder.sequences.push_back({"", lists, number});
        encoder.sequences.push_back({"", lists, category});
        continue;
      }
      encoder.numbers.push_back(number);
      encoder.categories.push_back(category);
      encoder.texts.push_back({"", column, tokenizer_, known, most_ ? most_ : SIZE_MAX});
      const double reach = encoder.labels_are_classes ? -1 : HUGE_VAL;
      encoder.labels.push_back({column,
                                known,
                                std::vector<double>(known.size(), 1),
                                {{0, 0}, {3, 1}},
                                -reach,
                                reach,
                                "unseen",
                                is_strict_});
    }
    const size_t rows = strip.total_rows, labels = rows * encoder.labels.size();
    std::vector<float> numeric(rows * encoder.float_width()), targets(labels);
    std::vector<int64_t> categorical(rows * encoder.categories.size()), classes(labels);
    Outputs outputs{numeric.data(),
                    categorical.data(),
                    encoder.labels_are_classes ? classes.data() : nullptr,
                    targets.data(),
                    nullptr,
                    {},
                    {}};
    std::string out = listed(encoder.encode(strip, outputs), strip);
    for (const float value : numeric) CHECK(std::isfinite(value));
    for (const int64_t code : categorical) CHECK(size_t(code) < encoder.categories[0].cardinality());
    append(out, numeric), append(out, targets), append(out, categorical), append(out, classes);
    for (const RaggedOutput& ragged : is_list_ ? outputs.sequences : outputs.texts) {
      const auto total = size_t(std::accumulate(ragged.lengths.begin(), ragged.lengths.end(), int64_t(0)));
      CHECK(total == ragged.ids.size() + ragged.bytes.size() + ragged.numbers.size());
      append(out, ragged.lengths), append(out, ragged.ids);
      append(out, ragged.bytes), append(out, ragged.numbers);
    }
    return out;
  }

  std::string typed(Strip& strip, bool) const {
    std::vector<TypedColumn> columns;
    for (size_t column = 0; column < strip.columns; ++column) {
      columns.push_back({column, date_.empty() ? TypedColumn::kInteger : TypedColumn::kTime, date_});
      columns.push_back({column, is_strict_ ? TypedColumn::kSpelled : TypedColumn::kText, ""});
    }
    std::string out = listed(read_typed(strip, *conventions_, columns), strip);
    for (const TypedColumn& column : columns) {
      CHECK(column.offsets.empty() || size_t(column.offsets.back()) == column.bytes.size());
      append(out, column.integers), append(out, column.floats), append(out, column.offsets);
      append(out, column.bytes), append(out, column.validity);
    }
    return out;
  }

  size_t sink_;
  bool is_list_, has_constant_, is_strict_;
  size_t most_, damage_;
  std::string date_, separators_;
  Tokenizer tokenizer_;
  std::shared_ptr<Conventions> conventions_ = std::make_shared<Conventions>();

 public:
  const size_t fewest_rows;
};
