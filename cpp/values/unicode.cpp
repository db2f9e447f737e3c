#include "values/unicode.hpp"

#include "bits.hpp"

namespace rowfeed {
namespace {

struct Character {
  uint32_t code;
  size_t size;
};

Character character_at(Cell text, size_t at) {
  const auto lead = uint8_t(text[at]);
  if (lead < 0x80) return {lead, 1};
  const size_t size = std::min<size_t>(lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4, text.size() - at);
  uint32_t code = lead & (0x7f >> size);
  for (size_t k = 1; k < size; ++k) code = code << 6 | (text[at + k] & 0x3f);
  return {code, size};
}

struct Span {
  uint32_t first, last;
};

template <size_t kCount>
bool within(uint32_t code, const Span (&spans)[kCount]) {
  return std::any_of(spans, spans + kCount,
                     [code](Span span) { return code >= span.first && code <= span.last; });
}

// Characters that NFC never changes, reorders or joins to the one before.
constexpr Span kStable[] = {{0x4e00, 0x9fff}, {0, 0x2ff},        {0x388, 0x482},   {0x48a, 0x52f},
                            {0x5d0, 0x64a},   {0x2002, 0x20cf},  {0x2460, 0x27bf}, {0x3000, 0x3029},
                            {0x3030, 0x3098}, {0x309b, 0x4dff},  {0xac00, 0xd7a3}, {0xfe00, 0xfe0f},
                            {0xff01, 0xffef}, {0x1f000, 0x1faff}};
constexpr Span kSpaces[] = {
    {0x80, 0xa0}, {0x2000, 0x200b}, {0x2028, 0x202f}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};
// Punctuation, symbols, emoji, and the scripts that are written without spaces.
constexpr Span kLoners[] = {{0x2e80, 0x9fff}, {0xa1, 0xbf},      {0xd7, 0xd7},     {0xf7, 0xf7},
                            {0x60c, 0x60c},   {0x61f, 0x61f},    {0x964, 0x965},   {0xe00, 0x109f},
                            {0x1780, 0x17ff}, {0x2010, 0x2e7f},  {0xf900, 0xfaff}, {0xfe10, 0xfe6f},
                            {0xff00, 0xffef}, {0x1f000, 0x3ffff}};

enum class Role { kSpace, kLetter, kLoner };

Role role_of(uint32_t code) {
  if (code <= ' ') return Role::kSpace;
  if (code < 0x80)
    return is_digit(char(code)) || (code | 32) - 'a' < 26 || code == '_' ? Role::kLetter : Role::kLoner;
  return within(code, kSpaces) ? Role::kSpace : within(code, kLoners) ? Role::kLoner : Role::kLetter;
}

// For the Latin, Greek and Cyrillic capitals that take two bytes.
uint32_t lowered(uint32_t code) {
  constexpr Span kApartBy32[] = {{0xc0, 0xde}, {0x391, 0x3ab}, {0x410, 0x42f}};
  constexpr Span kEvenCapitals[] = {
      {0x100, 0x12f}, {0x132, 0x137}, {0x14a, 0x177}, {0x460, 0x481}, {0x48a, 0x4bf}};
  constexpr Span kOddCapitals[] = {{0x139, 0x148}, {0x179, 0x17e}};
  if (within(code, kApartBy32)) return code + 32;
  if (code >= 0x400 && code <= 0x40f) return code + 80;
  return within(code, kEvenCapitals) ? code | 1 : within(code, kOddCapitals) ? code + (code & 1) : code;
}

void split_words(Cell text, size_t most, Scratch& scratch, std::vector<Cell>& tokens) {
  char* lower = scratch.reserve(text.size());
  for (size_t at = 0; at < text.size() && tokens.size() < most;) {
    const size_t begin = at;
    Role role = Role::kLetter;
    Character next{};
    for (; at < text.size(); at += next.size) {
      next = character_at(text, at);
      if ((role = role_of(next.code)) != Role::kLetter) break;
      if (next.size == 1) {
        lower[at] = ascii_lower(text[at]);
      } else if (next.size == 2) {
        const uint32_t code = lowered(next.code);
        lower[at] = char(0xc0 | code >> 6);
        lower[at + 1] = char(0x80 | (code & 0x3f));
      } else {
        std::memcpy(lower + at, &text[at], next.size);
      }
    }
    if (at > begin) tokens.emplace_back(lower + begin, at - begin);
    if (role == Role::kLoner && tokens.size() < most) tokens.push_back(text.substr(at, next.size));
    if (role != Role::kLetter) at += next.size;
  }
}

}  // namespace

void append_utf8(uint32_t point, std::string& out) {
  if (point > 0x10ffff || point - 0xd800 < 0x800) point = '?';
  const int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  out += char((more ? 0xff80u >> more : 0) | point >> 6 * more);
  for (int k = more - 1; k >= 0; --k) out += char(0x80 | (point >> 6 * k & 63));
}

bool surely_normalized(Cell text) {
  size_t at = 0;
  // Reading past the end can only find more to look at.
  while (at < text.size() && !(load<uint64_t>(&text[at]) & 0x8080808080808080)) at += 8;
  while (at < text.size()) {
    const Character next = character_at(text, at);
    if (!within(next.code, kStable)) return false;
    at += next.size;
  }
  return true;
}

void tokenize(Cell text, Tokenizer tokenizer, size_t most, Scratch& scratch, std::vector<Cell>& tokens) {
  if (tokenizer == Tokenizer::kWord) return split_words(text, most, scratch, tokens);
  for (size_t at = 0; at < text.size() && tokens.size() < most; at += tokens.back().size())
    tokens.emplace_back(&text[at], character_at(text, at).size);
}

}  // namespace rowfeed
