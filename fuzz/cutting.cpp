// A range that is cut by itself has the rows that a reading of the whole text finds there.
#include "inputs/cutting.hpp"

#include "dialects.hpp"

using namespace rowfeed;

void fuzz(Input& input) {
  Dialect dialect = any_dialect(input);
  const Proof proof = input.one_of({Proof::kUnquoted, Proof::kWholeLines, Proof::kNone});
  const size_t offset = input.number(0, 1023), length = input.number(1, 256), margin = input.number(1, 256);
  const auto text = input.rest();
  if (text.empty()) return;
  const FoundRows whole = find_rows(view(text), 0, text.size(), true, dialect, true);
  dialect.portable = true;
  const FoundRows portably = find_rows(view(text), 0, text.size(), true, dialect, true);
  CHECK(whole.starts == portably.starts && whole.lines == portably.lines && whole.end == text.size());
  dialect.portable = false;

  // A stream reads the text in two parts.
  const size_t start = offset % text.size(), stop = std::min(start + length, text.size());
  const std::vector<char> head(text.begin(), text.begin() + stop);
  FoundRows streamed = find_rows(view(head), 0, stop, false, dialect);
  const FoundRows later = find_rows(view(text), streamed.end, text.size(), true, dialect);
  streamed.starts.insert(streamed.starts.end(), later.starts.begin(), later.starts.end());
  CHECK(streamed.starts == whole.starts && streamed.lines + later.lines == whole.lines);

  const size_t first = start - std::min(start, margin), last = std::min(stop + margin, text.size());
  std::vector<char> part(text.begin() + first, text.begin() + last);
  const Piece piece{0,          int64_t(start - first), int64_t(stop - first), int64_t(last - first),
                    first == 0, last == text.size()};
  const CutRows cut = cut_rows(part.data(), &piece, 1, proof, dialect);
  CHECK(cut.starts.size() == size_t(std::max<int64_t>(cut.counts.at(0), 0)));
  std::vector<int64_t> starts;
  for (size_t row = 0; row < cut.starts.size(); ++row) {
    const auto begin = size_t(cut.starts[row]), size = size_t(cut.limits[row]) - begin;
    CHECK(view(part).substr(begin, size) == view(text).substr(first + begin, size));
    starts.push_back(int64_t(first + begin));
  }
  // A piece cannot know for sure that it lies within a quote that holds line ends.
  if (cut.counts[0] < 0 || (whole.quotes.hold_line_end && first)) return;
  const auto from = [&](size_t at) { return std::lower_bound(whole.starts.begin(), whole.starts.end(), at); };
  CHECK(starts == std::vector(from(start), from(stop)));
}
