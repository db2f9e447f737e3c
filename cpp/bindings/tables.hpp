// The Python object that holds some rows of either input, for either sink.
#pragma once

#include <functional>

#include "bindings/numpy.hpp"
#include "table/reader.hpp"

namespace rowfeed {

struct Rows {
  size_t count;
  std::function<std::unique_ptr<Strip>()> open;
};

// Bytes that are not UTF-8, as where an excerpt was cut, become U+FFFD.
inline nb::str to_str(std::string_view text) {
  PyObject* made = PyUnicode_DecodeUTF8(text.data(), Py_ssize_t(text.size()), "replace");
  if (!made) throw nb::python_error();
  return nb::steal<nb::str>(made);
}

void bind_inputs(nb::module_& module);
void bind_sinks(nb::module_& module);

}  // namespace rowfeed
