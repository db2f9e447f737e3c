// The third sink: cells as Arrow's buffers, with every gap null, for expressions and joins to work on.
#pragma once

#include "table/reader.hpp"

namespace rowfeed {

struct TypedColumn {
  // kSpelled is the text of a number or a date, among which a word such as NA is a gap.
  enum Type { kInteger, kFloat, kTime, kText, kSpelled };

  size_t column;
  Type type;  // kInteger becomes kFloat where an int64 cannot hold a value
  std::string date_format;

  std::vector<int64_t> integers = {};  // or microseconds since 1970
  std::vector<double> floats = {};
  std::vector<int32_t> offsets = {};
  std::vector<uint8_t> bytes = {}, validity = {};
};

// A cell that has a fault is null, as are all those of a row that cannot be split. So is an infinity, whose
// value is there all the same.
Faults read_typed(Strip& strip, const Conventions& conventions, std::vector<TypedColumn>& columns);

}  // namespace rowfeed
