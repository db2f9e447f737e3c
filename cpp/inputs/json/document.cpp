#include "inputs/json/document.hpp"

#include <array>
#include <string_view>

namespace rowfeed::json {
namespace {

constexpr auto kMarks = [] {
  std::array<bool, 256> marks{};
  for (const char byte : std::string_view("\"\\[]{}\t\r\n")) marks[uint8_t(byte)] = true;
  return marks;
}();

// Whether `byte` is part of a string, its quotes included.
bool passes_string(char byte, Place& place) {
  if (!place.in_string) return place.in_string = byte == '"';
  place.in_string = place.after_backslash || byte != '"';
  place.after_backslash = !place.after_backslash && byte == '\\';
  return true;
}

void nest(char byte, Place& place) {
  place.depth += byte == '{' || byte == '[';
  place.depth -= place.depth && (byte == '}' || byte == ']');
}

void pass_wrapper(char byte, Place& place, const std::string& field) {
  const bool was_in_string = place.in_string;
  if (passes_string(byte, place)) {
    if (!was_in_string) place.matched = 1;
    if (!was_in_string || !place.in_string) return;
    const bool goes_on = place.matched && place.matched <= field.size() && field[place.matched - 1] == byte;
    place.matched = goes_on ? place.matched + 1 : 0;
  } else if (byte == '[' && place.depth == 1 && place.matched == field.size() + 1) {
    place = {};
    place.in_list = true;
  } else if (byte != ':' && byte != ' ' && byte != '\t') {
    place.matched = 0;
    nest(byte, place);
  }
}

char in_rows(char byte, Place& place, bool is_wrapped) {
  // A tab is not valid in a string, and nor is what stands for it.
  if (passes_string(byte, place)) return byte == '\t' ? '\v' : byte;
  if (byte == '\t') return ' ';
  if (place.depth == 0 && byte == ',') return '\n';
  if (place.depth == 0 && byte == (place.in_list ? ']' : '[')) {
    place.in_list = !place.in_list;
    place.depth = is_wrapped;
    return '\n';
  }
  nest(byte, place);
  return byte;
}

}  // namespace

Place rewrite_as_lines(char* text, size_t size, Place place, const std::optional<std::string>& field) {
  for (char *at = text, *end = text + size; at != end; ++at) {
    const bool in_wrapper = field && !place.in_list;
    const bool in_row = !in_wrapper && (place.depth || place.in_string);
    if (in_row && !place.after_backslash && !place.after_cr) {
      while (at != end && !kMarks[uint8_t(*at)]) ++at;
      if (at == end) break;
    }
    const char byte = *at;
    if (byte == '\n' && place.after_cr) {
      *at = in_row ? ' ' : '\n';
    } else if (byte == '\n' || byte == '\r') {
      *at = in_row ? '\t' : '\r';
    } else if (in_wrapper) {
      pass_wrapper(byte, place, *field);
      *at = '\n';
    } else {
      *at = in_rows(byte, place, field.has_value());
    }
    place.after_cr = byte == '\r';
  }
  return place;
}

}  // namespace rowfeed::json
