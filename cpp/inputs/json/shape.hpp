// What lines of JSON hold: the counts of `rowfeed.formats.json.shape.Shape`.
#pragma once

#include <map>

#include "inputs/json/keys.hpp"

namespace rowfeed::json {

struct Shape {
  enum Type { kFloat, kInt, kString, kBool, kTypes };

  uint64_t scalars[kTypes] = {}, words = 0, objects = 0;
  std::unique_ptr<Keys> keys;
  std::vector<Shape> fields;  // by the number of their key
  std::map<size_t, uint64_t> lengths;
  std::unique_ptr<Shape> element;
};

struct ShapeLimits {
  size_t keys, inner_keys, in_all;
  int depth;
};

struct FoundShape {
  Shape shape;
  std::vector<int64_t> odd_lines;  // which it leaves out
  bool has_too_many = false;       // keys in all, at which the search stopped
};

// Line `i` starts at `starts[i]`, and ends at a line end or at `limits[i]`. Where `only` has keys, the
// others at the top are passed over.
FoundShape find_shape(std::string_view text, const int64_t* starts, const int64_t* limits, size_t count,
                      ShapeLimits most, const std::vector<std::string>& only, bool portable);

}  // namespace rowfeed::json
