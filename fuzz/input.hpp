// What every harness needs: choices and buffers from the fuzzer's bytes, and a check.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

#define CHECK(holds) \
  ((holds) ? void() : (std::fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #holds), std::abort()))

// Choices come from the end of the bytes and text from their start, so a seed is a file and a short tail.
class Input : public FuzzedDataProvider {
 public:
  using FuzzedDataProvider::FuzzedDataProvider;

  bool flag() { return ConsumeBool(); }
  size_t number(size_t least, size_t most) { return ConsumeIntegralInRange(least, most); }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[number(0, choices.size() - 1)];
  }
  // A vector has no byte to spare, unlike a string, so the sanitizer sees a read past its end.
  template <class Byte = char>
  std::vector<Byte> rest() {
    return ConsumeRemainingBytes<Byte>();
  }
};

inline std::string_view view(const std::vector<char>& text) { return {text.data(), text.size()}; }

void fuzz(Input& input);

// Inputs are small, and with the usual settings most of their time would go on fresh memory.
extern "C" const char* __asan_default_options() { return "quarantine_size_mb=16:malloc_context_size=4"; }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  fuzz(input);
  return 0;
}
