// Documents of tokens in blocks of one length. A token that is not to be learnt is held as `~id`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace rowfeed {

// Fills one block after another, as exactly as is quickly found. They are numbered in the order of their
// first documents.
void best_fit(const int64_t* sizes, size_t count, int64_t capacity, int64_t* blocks);

template <class Value>
void place_spans(const Value* values, const int64_t* starts, const int64_t* counts, const int64_t* places,
                 size_t spans, int32_t* out) {
  for (size_t i = 0; i < spans; ++i) std::copy_n(values + starts[i], counts[i], out + places[i]);
}

template <class Value>
struct Ragged {
  const Value* values;
  const int64_t *starts, *lengths;
};

// A block's `begins` ascend from 0, and are where its documents do. It is padded where its `tokens` end.
template <class Token>
struct Blocks {
  Ragged<Token> tokens;
  Ragged<int32_t> begins;
  size_t count, length;
  int64_t pad_id;
  bool shifts;  // whether a label is the next token, which a block then has one more for
};

struct ModelInputs {
  int64_t *ids, *positions, *labels;
};

// No label reaches from one document into another. Padding is one more document, with no labels.
template <class Token>
void model_inputs(const Blocks<Token>& blocks, const ModelInputs& out, bool portable);

}  // namespace rowfeed
