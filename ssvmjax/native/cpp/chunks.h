// Sharing work among threads.
//
// It is cut into chunks by its size alone, and the chunks' sums are added in order. So no result
// depends on how many threads there are.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <future>
#include <numeric>
#include <vector>

namespace ssvmjax {

// A power of two of chunks, each with at least `least` of the work.
inline size_t count_chunks(size_t work, size_t least) {
  constexpr size_t kMostChunks = 256;
  return std::bit_floor(std::clamp<size_t>(work / least, 1, kMostChunks));
}

// Calls work(chunk, first, end) for each chunk of n items, and adds up what it returns.
template <class Work>
auto sum_chunks(size_t n, size_t n_chunks, size_t n_threads, Work work) {
  using Sum = decltype(work(n, n, n));
  std::vector<Sum> sums(n_chunks);
  std::atomic<size_t> next = 0;
  const auto take_chunks = [&] {
    for (size_t chunk; (chunk = next++) < n_chunks;) {
      sums[chunk] = work(chunk, chunk * n / n_chunks, (chunk + 1) * n / n_chunks);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t thread = 1; thread < std::min(n_threads, n_chunks); ++thread) {
    helpers.push_back(std::async(take_chunks));
  }
  take_chunks();
  for (auto& helper : helpers) helper.get();
  return std::accumulate(sums.begin(), sums.end(), Sum{});
}

}  // namespace ssvmjax
