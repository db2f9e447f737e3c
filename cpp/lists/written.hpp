// A list that is written in one cell: [1, 2], ['a' 'b'], (1, 2), {1,2}, a|b, a;b, a,b or 1 2.
#pragma once

#include "values/cell.hpp"

namespace rowfeed {

// Appends the items of trimmed `text`, with an empty one for each null. The first of `separators` that the
// text holds parts them, and " " stands for any white space. Between brackets a comma does, but for
// [1,5; 2,5] where it is none of the separators. Returns what is wrong with the list, or null.
const char* split_list(Cell text, std::string_view separators, Scratch& scratch, std::vector<Cell>& items);

// Whether trimmed `text` is as a program prints numbers, which then have decimal points in any file.
bool is_printed_numbers(Cell text);

// Adds an item to a list of JSON's that has been opened. An empty one is null.
void append_item(Cell item, bool is_text, std::string& list);

}  // namespace rowfeed
