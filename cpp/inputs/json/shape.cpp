#include "inputs/json/shape.hpp"

#include <cmath>

#include "values/numbers.hpp"

namespace rowfeed::json {
namespace {

class ShapeReader {
 public:
  ShapeReader(ShapeLimits most, const std::vector<std::string>& only, bool portable)
      : tokens(portable), most_(most), only_(only) {}

  const char* after_object(const char* at, Shape& shape, int depth) {
    if (depth + 1 >= most_.depth) return nullptr;
    const size_t most_keys = depth ? most_.inner_keys : most_.keys;
    if (!shape.keys)
      shape.keys = std::make_unique<Keys>(most_keys, depth || !only_.size() ? nullptr : &only_);
    ++shape.objects;
    return shape.keys->after_object(at, tokens, [&](size_t number, const char* value) -> const char* {
      if (number >= shape.fields.size()) {
        if (number == most_keys) return tokens.after_value(value);
        if (++keys_in_all > most_.in_all) return nullptr;
        shape.fields.resize(number + 1);
      }
      return after_value<false>(value, shape.fields[number], depth + 1);
    });
  }

  Tokens tokens;
  size_t keys_in_all = 0;

 private:
  template <bool kInList>
  const char* after_value(const char* at, Shape& shape, int depth) {
    if (*at == '"') {
      Cell text;
      at = tokens.after_string(at, text);
      ++shape.scalars[Shape::kString];
      if constexpr (kInList) shape.words += std::isnan(parse_number(text, '.'));
      return at;
    }
    if (*at > '9') return after_other(at, shape, depth);
    bool is_whole;
    at = tokens.after_number(at, is_whole);
    ++shape.scalars[is_whole ? Shape::kInt : Shape::kFloat];
    return at;
  }

  const char* after_other(const char* at, Shape& shape, int depth) {
    if (*at == 'n') return after_word(at, "null");
    if (*at == '{') return after_object(at, shape, depth);
    if (*at != '[') {
      ++shape.scalars[*at == 'N' ? Shape::kFloat : Shape::kBool];
      return tokens.after_value(at);
    }
    if (depth + 1 >= most_.depth) return nullptr;
    size_t length = 0;
    at = after_list(at, [&](const char* element) {
      if (!length++ && !shape.element) shape.element = std::make_unique<Shape>();
      return after_value<true>(element, *shape.element, depth + 1);
    });
    ++shape.lengths[length];
    return at;
  }

  ShapeLimits most_;
  Dictionary only_;
};

}  // namespace

FoundShape find_shape(std::string_view text, const int64_t* starts, const int64_t* limits, size_t count,
                      ShapeLimits most, const std::vector<std::string>& only, bool portable) {
  ShapeReader reader(most, only, portable);
  FoundShape found;
  const auto add = [&](size_t line) {
    reader.tokens.scratch.clear();
    return read_line(reader.tokens.line(text, starts[line], limits[line]),
                     [&](const char* at) { return reader.after_object(at, found.shape, 0); });
  };
  for (size_t line = 0; line < count && !found.has_too_many; ++line) {
    if (!add(line)) found.odd_lines.push_back(int64_t(line));
    found.has_too_many = reader.keys_in_all > most.in_all;
  }
  if (found.odd_lines.empty() || found.has_too_many) return found;
  // Each odd line was counted as far as it could be read.
  found.shape = {};
  reader.keys_in_all = 0;
  for (size_t line = 0; line < count; ++line)
    if (!std::binary_search(found.odd_lines.begin(), found.odd_lines.end(), int64_t(line))) add(line);
  return found;
}

}  // namespace rowfeed::json
