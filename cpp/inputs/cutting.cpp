#include "inputs/cutting.hpp"

namespace rowfeed {
namespace {

// Quotes come doubled within a field, so only a run of odd length opens or closes one.
bool has_odd_run(Cell text, char quote) {
  for (size_t at = 0; (at = text.find(quote, at)) != Cell::npos; at += 2)
    if (at + 1 == text.size() || text[at + 1] != quote) return true;
  return false;
}

size_t occurrences(Cell text, char byte) {
  size_t count = 0;
  for (; !text.empty(); text.remove_prefix(std::min<size_t>(text.size(), 128))) {
    uint8_t some = 0;  // so narrow that the loop becomes vector instructions
    for (const char each : text.substr(0, 128)) some += each == byte;
    count += some;
  }
  return count;
}

// Whether the rows up to the end of the margin before, and as far again, have the separators that they
// should.
bool look_like_rows(Cell text, const FoundRows& found, const Piece& piece, const Dialect& dialect) {
  const auto& starts = found.starts;
  const auto after = std::upper_bound(starts.begin(), starts.end(), 2 * piece.start - piece.first);
  if (after == starts.begin()) return false;
  const auto begin = size_t(starts.front()), end = after == starts.end() ? found.end : size_t(*after);
  const size_t each = (dialect.written_fields - 1) * occurrences(dialect.separator, dialect.separator[0]);
  return dialect.ragged || occurrences(text.substr(begin, end - begin), dialect.separator[0]) ==
                               each * size_t(after - starts.begin());
}

bool is_settled(Cell text, const FoundRows& found, const Piece& piece, Proof proof, const Dialect& dialect) {
  if (int64_t(found.end) < piece.stop) return false;
  if (proof == Proof::kNone) return true;
  if (found.quotes.hold_line_end) return false;
  if (proof == Proof::kWholeLines || piece.starts_with_row) return true;
  const Cell seen = text.substr(size_t(piece.first));
  // With escapes, a run of even length may open or close a field too.
  if (dialect.escape ? seen.find(dialect.quote) != Cell::npos : has_odd_run(seen, dialect.quote))
    return found.quotes.surely_open && !found.quotes.stray;
  return look_like_rows(text, found, piece, dialect);
}

}  // namespace

CutRows cut_rows(char* text, const Piece* pieces, size_t count, Proof proof, const Dialect& dialect) {
  CutRows cut;
  for (const Piece* piece = pieces; piece != pieces + count; ++piece) {
    const Cell seen(text, size_t(piece->last));
    auto begin = size_t(piece->first);
    if (!piece->starts_with_row)
      begin = std::min(seen.find_first_of(dialect.lines ? "\n" : "\r\n", begin), seen.size() - 1) + 1;
    const FoundRows found = find_rows(seen, begin, seen.size(), piece->ends_file, dialect);
    const bool settled = is_settled(seen, found, *piece, proof, dialect);
    const auto own = std::lower_bound(found.starts.begin(), found.starts.end(), piece->start);
    const auto others = settled ? std::lower_bound(own, found.starts.end(), piece->stop) : own;
    for (auto row = own; row != others; ++row) {
      cut.starts.push_back(*row);
      cut.limits.push_back(row + 1 == found.starts.end() ? int64_t(found.end) : row[1]);
    }
    cut.counts.push_back(settled ? others - own : -1);
    std::fill(text + piece->first, text + (own == others ? piece->last : *own), ' ');
    if (own != others) std::fill(text + cut.limits.back(), text + piece->last, ' ');
  }
  return cut;
}

}  // namespace rowfeed
