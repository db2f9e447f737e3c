#include "lists/written.hpp"

#include <charconv>

#include "values/unicode.hpp"

namespace rowfeed {
namespace {

constexpr const char *kBroken = "not_a_list", *kNested = "nested_list", *kShortened = "shortened_list";
constexpr char kNoMark = '\xff';  // which UTF-8 never has

bool is_quote(char byte) { return byte == '"' || byte == '\''; }
bool has(Cell text, char byte) { return text.find(byte) != Cell::npos; }

const char* after_spaces(const char* at, const char* end) {
  while (at < end && is_space(*at)) ++at;
  return at;
}

// (a)|(b) is two items, and not one list in brackets.
bool is_bracketed(Cell text) {
  if (text.size() < 2) return false;
  if (text[0] == '[') return text.back() == ']';
  const char closing = text[0] == '(' ? ')' : text[0] == '{' ? '}' : kNoMark;
  return text.back() == closing && (is_quote(text[1]) || text.find(closing) == text.size() - 1);
}

char mark_of(Cell text, std::string_view separators) {
  for (const char mark : separators)
    if (mark == ' ' || has(text, mark)) return mark;
  return kNoMark;
}

// The code point that the \x, \u or \U at the start of `text` gives, and the size of that; or 0 for none.
size_t read_point(Cell text, uint32_t& point) {
  if (text.size() < 4 || text[0] != '\\') return 0;
  const size_t size = text[1] == 'x' ? 4 : text[1] == 'u' ? 6 : text[1] == 'U' ? 10 : 0;
  if (!size || size > text.size()) return 0;
  return std::from_chars(&text[2], text.data() + size, point, 16).ptr == text.data() + size ? size : 0;
}

// The escapes of JSON and of Python.
Cell unescaped(Cell text, Scratch& scratch) {
  constexpr std::string_view kWritten = "\"'\\/bfnrt", kMeant = "\"'\\/\b\f\n\r\t";
  std::string out;
  while (!text.empty()) {
    uint32_t point = 0, low = 0;
    size_t size = read_point(text, point);
    if (size) {
      if (point - 0xd800 < 0x400 && read_point(text.substr(size), low) == 6 && low - 0xdc00 < 0x400) {
        point = 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00);
        size += 6;
      }
      append_utf8(point, out);
    } else {
      const size_t escape = text[0] == '\\' && text.size() > 1 ? kWritten.find(text[1]) : Cell::npos;
      out += escape == Cell::npos ? text[0] : kMeant[escape];
      size = escape == Cell::npos ? 1 : 2;
    }
    text.remove_prefix(size);
  }
  return scratch.keep(out);
}

// Null if the quote at `at` is never closed.
const char* after_quoted(const char* at, const char* end, Scratch& scratch, Cell& item) {
  const char* stop = at + 1;
  bool has_escapes = false;
  for (; stop < end && *stop != *at; ++stop)
    if (*stop == '\\') has_escapes = true, ++stop;
  if (stop >= end) return nullptr;
  item = Cell(at + 1, size_t(stop - at - 1));
  if (has_escapes) item = unescaped(item, scratch);
  return stop + 1;
}

const char* after_bare(const char* at, const char* end, char mark, Cell& item) {
  const char* stop = at;
  if (mark == ' ') {
    while (stop < end && !is_space(*stop)) ++stop;
  } else {
    while (stop < end && *stop != mark) ++stop;
  }
  item = trimmed(Cell(at, size_t(stop - at)));
  return stop;
}

// One item of a list that a program wrote. NumPy's scalars come as np.int64(3) or np.str_('a').
const char* after_written(const char* at, const char* end, char mark, Scratch& scratch, Cell& item) {
  if (is_quote(*at)) return after_quoted(at, end, scratch, item);
  const char* stop = after_bare(at, end, mark, item);
  if (item.substr(0, 3) == "np." && has(item, '(')) {
    at += item.find('(') + 1;
    stop = is_quote(*at) ? after_quoted(at, end, scratch, item) : after_bare(at, end, ')', item);
    return stop && stop < end && *stop == ')' ? stop + 1 : nullptr;
  }
  for (const Cell null : {"null", "None", "nan", "NaN", "NULL", "<NA>"})
    if (item == null) item = kEmptyCell;
  return stop;
}

}  // namespace

const char* split_list(Cell text, std::string_view separators, Scratch& scratch, std::vector<Cell>& items) {
  const bool in_brackets = is_bracketed(text);
  if (!in_brackets && (text.substr(0, 1) == "[" || text.find("([") != Cell::npos)) return kBroken;
  if (in_brackets) text = text.substr(1, text.size() - 2);
  const bool comma_parts =
      in_brackets && has(text, ',') &&
      (has(separators, ',') || !has(text, ';') || text.find_first_of("\"'") != Cell::npos);
  const char mark = comma_parts ? ',' : mark_of(text, separators);
  const char* end = text.data() + text.size();
  for (const char* at = after_spaces(text.data(), end); at < end;) {
    Cell item;
    const char* stop;
    if (!in_brackets || is_digit(*at)) {
      stop = after_bare(at, end, mark, item);
    } else {
      if (*at == '[' || *at == '{' || *at == '(') return kNested;
      if (!(stop = after_written(at, end, mark, scratch, item))) return kBroken;
      if (*at == '.' && item == "...") return kShortened;
    }
    items.push_back(item);
    at = after_spaces(stop, end);
    if (at < end && *at == mark) {
      at = after_spaces(at + 1, end);
    } else if (at < end && (at == stop || (in_brackets && *at == ':'))) {
      return kBroken;
    }
  }
  return nullptr;
}

bool is_printed_numbers(Cell text) { return is_bracketed(text) && text.find_first_of("\"';|") == Cell::npos; }

void append_item(Cell item, bool is_text, std::string& list) {
  if (list.size() > 1) list += ", ";
  if (item.empty() || !is_text) return void(list += item.empty() ? "null" : item);
  list += '"';
  for (const char byte : item) {
    if (uint8_t(byte) < ' ') {
      (list += byte < 16 ? "\\u000" : "\\u001") += "0123456789abcdef"[byte % 16];
    } else {
      list.append(byte == '"' || byte == '\\', '\\') += byte;
    }
  }
  list += '"';
}

}  // namespace rowfeed
