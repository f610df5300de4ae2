// Viterbi on scores that the caller has summed, for serving one sentence. Rows are not padded.
#pragma once

#include "flat_data.h"

namespace ssvmjax {

// Fills `path`, and says whether any path has a finite score. `best` starts as the unary scores.
inline bool best_path(Table best, ConstTable transitions, std::span<int32_t> path) {
  const size_t n = best.width, last = path.size() - 1;
  std::vector<float> arriving(n);
  for (size_t t = 0;; ++t) {
    const float top = std::ranges::max(best[t]);
    if (top == -kInfinity) return false;
    for (float& score : best[t]) score -= top;  // centring keeps a long sum's precision
    if (t == last) break;
    std::ranges::fill(arriving, -kInfinity);
    for (size_t k = 0; k < n; ++k) {
      const float from = best[t][k];
      const ConstRow steps = transitions[k];
      for (size_t j = 0; j < n; ++j) arriving[j] = std::max(arriving[j], from + steps[j]);
    }
    for (size_t j = 0; j < n; ++j) best[t + 1][j] += arriving[j];
  }
  for (size_t t = last + 1; t-- > 0;) {
    for (size_t k = 0; t < last && k < n; ++k) best[t][k] += transitions[k][path[t + 1]];
    path[t] = static_cast<int32_t>(std::ranges::max_element(best[t]) - best[t].begin());
  }
  return true;
}

}  // namespace ssvmjax
