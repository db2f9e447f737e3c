// The rows that start in a range of delimited text, where nobody has read what lies before.
#pragma once

#include "inputs/delimited.hpp"

namespace rowfeed {

// Some bytes from `first` to `last`, which hold a range from `start` to `stop` and a margin on each side.
struct Piece {
  int64_t first, start, stop, last;
  int64_t starts_with_row, ends_file;
};

struct CutRows {
  std::vector<int64_t> starts, limits;
  std::vector<int64_t> counts;  // of each piece's rows, or -1 where they are in doubt
};

// What a piece must show, besides the end of its last row.
enum class Proof {
  kNone,
  kWholeLines,  // that no quote in it holds a line end
  kUnquoted,    // that too, and by its quotes or the look of its lines, that it lies within no longer quote
};

// All bytes but those of the rows that are found are overwritten with spaces.
CutRows cut_rows(char* text, const Piece* pieces, size_t count, Proof proof, const Dialect& dialect);

}  // namespace rowfeed
