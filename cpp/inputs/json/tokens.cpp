#include "inputs/json/tokens.hpp"

#include "values/unicode.hpp"

namespace rowfeed::json {
namespace {

constexpr int kDeepest = 64;
constexpr ptrdiff_t kLongestNumber = 400;

const char* after_digits(const char* at) {
  if (!is_digit(*at)) return nullptr;
  while (is_digit(*at)) ++at;
  return at;
}

// The value of an escape such as \u00e9, or -1.
int32_t code_at(const char* at) {
  if (at[0] != '\\' || at[1] != 'u') return -1;
  int32_t code = 0;
  for (const char byte : Cell(at + 2, 4)) {
    if (!is_digit(byte) && uint8_t(ascii_lower(byte) - 'a') >= 6) return -1;
    code = 16 * code + (is_digit(byte) ? byte - '0' : ascii_lower(byte) - 'a' + 10);
  }
  return code;
}

const char* after_escape(const char* at, std::string& out) {
  constexpr std::string_view kLetters = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
  if (const size_t letter = kLetters.find(at[1]); letter != kLetters.npos) {
    out.push_back(kMeanings[letter]);
    return at + 2;
  }
  int32_t code = code_at(at);
  if (code < 0) return nullptr;
  if (code >> 11 == 0xd800 >> 11) {
    const int32_t second = code_at(at += 6);
    if (code >= 0xdc00 || second >> 10 != 0xdc00 >> 10) return nullptr;  // half of a surrogate pair
    code = 0x10000 + ((code & 0x3ff) << 10 | (second & 0x3ff));
  }
  append_utf8(uint32_t(code), out);
  return at + 6;
}

}  // namespace

const char* Tokens::line(std::string_view text, int64_t start, int64_t limit) {
  const Cell row = text.substr(size_t(start), size_t(limit - start));
  if (size_t(limit) + kSlack <= text.size() && !row.empty() && (row.back() == '\n' || row.back() == '\r'))
    return row.data();
  char* copy = scratch.reserve(row.size() + 1);
  *std::copy(row.begin(), row.end(), copy) = '\n';
  return copy;
}

const char* Tokens::after_escaped(const char* begin, const char* stop, Cell& text) {
  unescaped_.clear();
  for (;; stop = next_special(begin)) {
    unescaped_.append(begin, size_t(stop - begin));
    if (*stop == '"') break;
    if (*stop != '\\' || !(begin = after_escape(stop, unescaped_))) return nullptr;
  }
  text = scratch.keep(unescaped_);
  return stop + 1;
}

const char* Tokens::after_any_number(const char* begin, bool& is_whole) {
  const char* at = begin + (*begin == '-');
  const char* whole_end = at = *at == '0' ? at + 1 : after_digits(at);
  if (at && *at == '.') at = after_digits(at + 1);
  if (at && ascii_lower(*at) == 'e') at = after_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
  is_whole = at == whole_end;
  return at && at - begin <= kLongestNumber ? at : nullptr;
}

const char* Tokens::after_key(const char* at, Cell& key) {
  if (*at != '"' || !(at = after_string(at, key))) return nullptr;
  at = after_blanks(at);
  return *at == ':' ? after_blanks(at + 1) : nullptr;
}

const char* Tokens::after_value(const char* at, int depth) {
  Cell text;
  bool is_whole;
  if (depth > kDeepest) return nullptr;
  switch (*at) {
    case '"':
      return after_string(at, text);
    case 'n':
      return after_word(at, "null");
    case 'N':
      return after_word(at, "NaN");
    case 't':
      return after_word(at, "true");
    case 'f':
      return after_word(at, "false");
    case '[':
      return after_list(at, [&](const char* element) { return after_value(element, depth + 1); });
    case '{':
      if (*after_blanks(at + 1) == '}') return after_blanks(at + 1) + 1;
      do {
        if (!(at = after_key(after_blanks(at + 1), text)) || !(at = after_value(at, depth + 1)))
          return nullptr;
        at = after_blanks(at);
      } while (*at == ',');
      return *at == '}' ? at + 1 : nullptr;
    default:
      return after_number(at, is_whole);
  }
}

}  // namespace rowfeed::json
