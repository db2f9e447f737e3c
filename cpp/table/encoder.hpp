// The second sink: cells to the arrays of a batch. An encoder never changes, so threads can share one.
#pragma once

#include <optional>
#include <variant>

#include "lists/items.hpp"
#include "table/lookup/aliases.hpp"
#include "table/reader.hpp"
#include "values/unicode.hpp"

namespace rowfeed {

struct NumberRule {
  size_t column;
  std::string date_format;
  double shift, scale;
  std::optional<double> fill;  // already shifted and scaled; without one, a gap is a fault
};

struct CategoryRule {
  size_t column;
  Dictionary values;
  uint64_t buckets;
  bool all_numbers;
  Aliases aliases{values, all_numbers};
  std::shared_ptr<FixedWholeCodes> wholes = std::make_shared<FixedWholeCodes>();
  size_t cardinality() const { return (buckets ? buckets : values.size()) + 1; }
};

struct TextRule {
  std::string field;  // the name of its output
  size_t column;
  Tokenizer tokenizer;  // without one, the bytes are handed on
  Dictionary tokens;
  size_t most_tokens;
};

struct SequenceRule {
  std::string field;  // the name of its output
  ListRule lists;
  std::variant<NumberRule, CategoryRule> items;
};

// A label or a weight. It is looked up by its text, then by its value; failing both, it stands for itself
// if it lies from `low` to `high`, and is otherwise the fault `refusal`.
struct LabelRule {
  size_t column;
  Dictionary texts;
  std::vector<double> text_outputs;
  std::vector<std::pair<double, double>> values;  // sorted
  double low, high;
  std::string refusal;
  bool numeric;
};

struct RaggedOutput {
  std::vector<int64_t> lengths;
  std::vector<int32_t> ids;
  std::vector<uint8_t> bytes;
  std::vector<float> numbers;
};

struct Outputs {
  float* numeric = nullptr;
  int64_t* categorical = nullptr;
  int64_t* classes = nullptr;
  float *targets = nullptr, *weights = nullptr;
  std::vector<RaggedOutput> texts, sequences;  // one for each rule
};

struct Encoder {
  std::shared_ptr<const Conventions> conventions;
  std::vector<NumberRule> numbers;
  std::vector<CategoryRule> categories;
  std::vector<TextRule> texts;
  std::vector<SequenceRule> sequences;
  std::vector<LabelRule> labels;
  std::optional<LabelRule> weight;
  bool one_hot = false, labels_are_classes = false;

  size_t float_width() const;
  // A row with a fault is left partly unwritten.
  Faults encode(Strip& strip, Outputs& out) const;
};

}  // namespace rowfeed
