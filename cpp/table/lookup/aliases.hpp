// Other ways to write a vocabulary's values, since each format has its own: True and true, 1.50 and 1.5.
#pragma once

#include "table/lookup/dictionary.hpp"

namespace rowfeed {

class Aliases {
 public:
  // Where values are `all_numbers`, 007 is also 7 and true is also 1.
  Aliases(const Dictionary& values, bool all_numbers);

  // The number of the one value that `text` is another spelling of, or `Dictionary::kAbsent`.
  int32_t find(Cell text, const Dictionary& values, Scratch& scratch) const;

 private:
  Cell plain_form(Cell text, Scratch& scratch) const;

  bool all_numbers_;
  bool were_doubles_ = false;  // whether the long whole numbers among the values were rounded
  Dictionary forms_;           // of the values that are not written in their plain form
  std::vector<int32_t> numbers_;
};

}  // namespace rowfeed
