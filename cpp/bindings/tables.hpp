// The Python object that holds some rows of any input, for either sink.
#pragma once

#include <functional>

#include "bindings/numpy.hpp"
#include "table/reader.hpp"

namespace rowfeed {

struct Rows {
  size_t count;
  std::function<std::unique_ptr<Strip>()> open;
};

using Bytes = Vector<const uint8_t>;

inline std::string_view view(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline void check_rows(const Bytes& text, const Indices& starts, const Indices& limits) {
  require(starts.size() == limits.size(), "starts and limits differ in size");
  for (size_t i = 0; i < starts.size(); ++i)
    require(0 <= starts(i) && starts(i) <= limits(i) && size_t(limits(i)) <= text.size(),
            "a row is out of range");
}

// Bytes that are not UTF-8, as where an excerpt was cut, become U+FFFD.
inline nb::str to_str(std::string_view text) {
  PyObject* made = PyUnicode_DecodeUTF8(text.data(), Py_ssize_t(text.size()), "replace");
  if (!made) throw nb::python_error();
  return nb::steal<nb::str>(made);
}

// The first fault of each row, in row order.
inline nb::list to_list(Faults faults) {
  std::stable_sort(faults.begin(), faults.end(),
                   [](const Fault& a, const Fault& b) { return a.row < b.row; });
  nb::list listed;
  for (size_t k = 0; k < faults.size(); ++k) {
    const Fault& fault = faults[k];
    if (k == 0 || fault.row != faults[k - 1].row)
      listed.append(nb::make_tuple(fault.row, fault.column, fault.problem, to_str(fault.text)));
  }
  return listed;
}

void bind_inputs(nb::module_& module);
void bind_json(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_sinks(nb::module_& module);

}  // namespace rowfeed
