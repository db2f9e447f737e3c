// JSON whose rows are not lines, rewritten byte for byte so that they are.
//
// A line end becomes CR between rows and a tab within one, so lines can still be counted. The commas and
// brackets between rows, and all that wraps their list, become LF.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rowfeed::json {

// What must be known of the bytes before. All zeros at a document's start.
struct Place {
  uint32_t depth;    // within a row, or within the object that wraps the list
  uint16_t matched;  // the bytes of the wrapper's last string that are the field's, plus one; else 0
  bool in_list : 1, in_string : 1, after_backslash : 1, after_cr : 1;
  uint8_t unused;
};
static_assert(sizeof(Place) == sizeof(int64_t));

// The rows are the elements of the lists at the top, or of those that the objects there have as `field`.
// Without a `field`, any other value at the top is a row too.
Place rewrite_as_lines(char* text, size_t size, Place place, const std::optional<std::string>& field);

}  // namespace rowfeed::json
