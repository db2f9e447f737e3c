#include "lists/items.hpp"

#include <numeric>
#include <stdexcept>

#include "lists/written.hpp"

namespace rowfeed {

ItemStrip::ItemStrip(Strip& lists, size_t column, const ListRule& rule, const Conventions& conventions)
    : lists_(lists),
      column_(column),
      rule_(rule),
      conventions_(conventions),
      kernels_(choose_kernels(rule.portable)) {
  if (column >= lists.columns) throw std::out_of_range("no such column");
  columns = lists.columns;
}

void ItemStrip::load(Faults& faults) {
  if (const ArrowLists* stored = lists_.lists(column_, extents_)) {
    if (!stored_) stored_.emplace(stored->items, elements_, stored->count, format, rule_.portable);
    for (size_t slot = 0; slot < lists_.size; ++slot) cut(slot, faults);
  } else {
    split(faults);
  }
  total_rows = first_ = slot_ = size = 0;
  are_run_ = true;
  for (size_t slot = 0; slot < lists_.size; ++slot) {
    are_run_ &= extents_[slot].begin == extents_[0].begin + total_rows;
    ends_[slot] = total_rows += length(slot);
  }
}

void ItemStrip::split(Faults& faults) {
  Cell texts[kStripRows];
  lists_.names(column_, texts);
  written_.clear();
  const bool has_missing = conventions_.missing_words.size() && !lists_.is_computed(column_);
  const bool has_spelling = conventions_.amounts.count(column_);
  for (size_t slot = 0; slot < lists_.size; ++slot) {
    const Cell text = trimmed(texts[slot]);
    are_printed_[slot] = has_spelling && (lists_.is_typed_number(column_, slot) || is_printed_numbers(text));
    const size_t begin = written_.size();
    const bool is_gap = is_marker(text) || (has_missing && conventions_.missing_words.find(text) >= 0);
    if (const char* problem =
            is_gap ? nullptr : split_list(text, rule_.separators, lists_.scratch, written_)) {
      faults.push_back({int64_t(lists_.rows[slot]), int64_t(column_), problem, excerpt_of(text)});
      written_.resize(begin);
    }
    extents_[slot] = {begin, written_.size()};
    cut(slot, faults);
    written_.erase(written_.begin() + ptrdiff_t(begin), written_.begin() + ptrdiff_t(extents_[slot].begin));
    extents_[slot] = {begin, written_.size()};
  }
}

void ItemStrip::cut(size_t slot, Faults& faults) {
  const size_t count = length(slot);
  if (count <= (rule_.most_items ? rule_.most_items : kMostUncutItems)) return;
  extents_[slot].begin = extents_[slot].end - rule_.most_items;
  if (!rule_.most_items)
    faults.push_back({int64_t(lists_.rows[slot]), int64_t(column_), "long_list", std::to_string(count)});
}

bool ItemStrip::advance(Faults&) {
  scratch.clear();
  first_ += size;
  const size_t count = size = std::min(kStripRows, total_rows - first_);
  std::iota(rows, rows + count, first_);
  if (!stored_) return count > 0;
  if (are_run_) std::iota(elements_, elements_ + count, int64_t(extents_[0].begin + first_));
  for (size_t done = 0; !are_run_ && done < count;) {
    const size_t left = ends_[slot_] - first_ - done, taken = std::min(left, count - done);
    std::iota(elements_ + done, elements_ + done + taken, int64_t(extents_[slot_].end - left));
    done += taken;
    slot_ += taken == left;
  }
  stored_->move_to_picks(count, are_run_);
  return count > 0;
}

void ItemStrip::numbers(size_t, double* out) {
  stored_ ? stored_->numbers(0, out) : kernels_.parse(&written_[first_], 1, size, format.decimal, out);
}

void ItemStrip::cells(size_t, Cell* out) {
  stored_ ? stored_->cells(0, out) : void(std::copy_n(&written_[first_], size, out));
}

size_t ItemStrip::list_of(size_t slot) const {
  return size_t(std::upper_bound(ends_, ends_ + lists_.size, rows[slot]) - ends_);
}

}  // namespace rowfeed
