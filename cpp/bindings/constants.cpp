#include "inputs/constants.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/tables.hpp"

namespace rowfeed {

void bind_constants(nb::module_& module) {
  module.def(
      "with_constants",
      [](const Rows& rows, const std::vector<std::string>& texts) {
        return Rows{rows.count,
                    [&rows, texts] { return std::make_unique<StripWithConstants>(rows.open(), texts); }};
      },
      nb::keep_alive<0, 1>());
}

}  // namespace rowfeed
