// The little of Unicode that categories and tokens need. Full normalisation is left to the caller's library.
#pragma once

#include "values/cell.hpp"

namespace rowfeed {

enum class Tokenizer { kNone, kChar, kWord };

// What is no character, such as half of a surrogate pair, becomes a question mark.
void append_utf8(uint32_t point, std::string& out);

// False where a text may change under NFC.
bool surely_normalized(Cell text);

// Appends up to `most` tokens. Words are lower-cased, and each mark or ideograph is a word of its own.
void tokenize(Cell text, Tokenizer tokenizer, size_t most, Scratch& scratch, std::vector<Cell>& tokens);

}  // namespace rowfeed
