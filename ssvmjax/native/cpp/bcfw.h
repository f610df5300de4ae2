// The steps of block-coordinate Frank-Wolfe. `BCFW.step` in solvers/bcfw.py is their reference.
#pragma once

#include "lattice.h"

namespace ssvmjax {

// The dual variables: for each example, the truth's parts less the mean parts, and the mean loss.
template <class T>
struct Blocks {
  Rows<T> unary, transitions;
  std::span<T> loss, gap;

  void check(const FlatData& data) const {
    require(unary.width == data.width() && transitions.width == data.width(), "bad block width");
    require(unary.size() >= data.n_tokens() && loss.size() >= data.n_examples &&
                gap.size() >= data.n_examples &&
                transitions.size() >= data.n_examples * data.n_transition_rows(),
            "too few blocks");
  }

  Rows<T> unary_of(Example example) const { return unary.slice(example.first, example.length); }

  Rows<T> transitions_of(const FlatData& data, size_t i) const {
    return transitions.slice(i * data.n_transition_rows(), data.n_transition_rows());
  }
};

// A change to few rows of the weights. A table of slots finds each row's sum in constant time.
class SparseDirection {
 public:
  explicit SparseDirection(ConstTable weights)
      : width_(weights.width), slots_(weights.size(), -1) {}

  // Makes room for up to n rows.
  void reserve(size_t n) {
    n = std::min(n, slots_.size()) + 1;
    sums_ = room_.rows(n, width_);
    if (touched_.size() < n) touched_.resize(n);
  }

  // Whether a row is new cannot be predicted, so this has no branch.
  Row operator[](size_t row) {
    const bool is_new = slots_[row] < 0;
    const int32_t slot = slots_[row] += is_new * (static_cast<int32_t>(size_) + 1);
    touched_[size_] = row;
    size_ += is_new;
    return sums_[slot];
  }

  float squared_norm() const {
    double total = 0;
    constexpr size_t kRun = 256;  // rows that are summed in single precision
    for (size_t first = 0; first < size_; first += kRun) {
      const ConstRow cells = sums_.slice(first, std::min(kRun, size_ - first)).cells;
      total += dot(cells, cells);
    }
    return static_cast<float>(total);
  }

  // Adds multiples of the direction to two tables, and leaves it empty.
  void drain(Table w, float w_factor, Table lag, float lag_factor) {
    constexpr size_t kLead = 12;  // rows; scoring has just fetched those of w, but not of lag
    for (size_t slot = 0; slot < size_; ++slot) {
      const size_t row = touched_[slot];
      if (slot + kLead < size_) prefetch(lag[touched_[slot + kLead]]);
      add_scaled(w[row], w_factor, sums_[slot]);
      add_scaled(lag[row], lag_factor, sums_[slot]);
      slots_[row] = -1;
    }
    std::ranges::fill(sums_.slice(0, size_).cells, 0.f);
    size_ = 0;
  }

 private:
  size_t width_, size_ = 0;
  std::vector<int32_t> slots_;
  std::vector<size_t> touched_;
  Scratch room_;
  Table sums_;
};

class Pass {
 public:
  // `scale` is n times the regularisation strength.
  Pass(const FlatData& data, Table w, Table lag, Blocks<float> blocks, float scale)
      : data_(data),
        w_(w),
        lag_(lag),
        blocks_(blocks),
        scale_(scale),
        lattice_(data, w),
        direction_(w) {}

  // Steps on the examples in this order. The k-th iterate has weight k in the average; with
  // none, lag stays zero, which makes the last iterate the average.
  void run(Integers order, bool average) {
    for (size_t k = 0; k < order.size(); ++k) {
      prefetch_ahead(order.subspan(k));
      const float mass = average ? static_cast<float>(k) * static_cast<float>(k + 1) / 2 : 0;
      lattice_.score(data_.example(order[k]), /*with_costs=*/true);
      if (data_.kind == Kind::kChain) {
        step_towards_corner(order[k], mass);
      } else {
        solve_block(order[k], mass);
      }
    }
  }

 private:
  // A Frank-Wolfe step with an exact line search.
  void step_towards_corner(size_t i, float mass) {
    const Example example = lattice_.example;
    const Table unary = blocks_.unary_of(example), transitions = blocks_.transitions_of(data_, i);
    const Table move = move_.rows(example.length + transitions.size(), data_.width());
    const Table unary_move = move.slice(0, example.length);
    const Table transition_move = move.slice(example.length, transitions.size());
    if (lattice_.viterbi() != kFound) return void(blocks_.loss[i] = std::nanf(""));

    // move = corner - block
    const auto& path = lattice_.path;
    assign(transition_move.cells, [&](size_t j) { return -load(transitions.cells, j); });
    for (size_t t = 0; t < example.length; ++t) {
      const size_t truth = lattice_.truth(t);
      assign(unary_move[t],
             [&](size_t j) { return one_hot(truth, j) - one_hot(path[t], j) - load(unary[t], j); });
      if (t == 0 || (truth == path[t] && lattice_.truth(t - 1) == path[t - 1])) continue;
      transition_move[lattice_.truth(t - 1)][truth] += 1;
      transition_move[path[t - 1]][path[t]] -= 1;
    }
    const float weight = data_.example_weights[i];
    const float loss_move = static_cast<float>(lattice_.loss()) - blocks_.loss[i];
    const float gap = blocks_.gap[i] =
        weight * (loss_move - dot(lattice_.scores.cells, unary_move.cells) -
                  dot(lattice_.transitions.cells, transition_move.cells));
    if (!(gap > 0)) return;

    // gamma = clip(lam n gap / |direction|^2, 0, 1)
    direction_.reserve(data_.first_feature_row() + data_.values_of(example).size());
    data_.add_features(direction_, example, weight, unary_move, transition_move);
    const float gamma = std::min(scale_ * gap / direction_.squared_norm(), 1.f);
    direction_.drain(w_, gamma / scale_, lag_, mass * gamma / scale_);
    add_scaled(unary.cells, gamma, unary_move.cells);
    add_scaled(transitions.cells, gamma, transition_move.cells);
    blocks_.loss[i] += gamma * loss_move;
  }

  // A classifier's block has one direction in feature space, so its optimum is a projection on
  // the simplex (Keerthi, Sundararajan, Chang, Hsieh and Lin 2008).
  void solve_block(size_t i, float mass) {
    constexpr float kLongestStep = 1e30f;
    const size_t truth = lattice_.truth(0), width = data_.width();
    const Row block = blocks_.unary[i], gradient = lattice_.potentials[0];
    const float weight = data_.example_weights[i], top = highest(gradient);
    if (!lattice_.is_finite) return void(blocks_.loss[i] = std::nanf(""));
    const float block_value = blocks_.loss[i] - dot(lattice_.scores[0], block);
    const float gap = blocks_.gap[i] = weight * (top - gradient[truth] - block_value);
    if (!(gap > 0)) return;

    // A binary model has weights for label 1 alone, which halves the curvature.
    const bool is_binary = data_.kind == Kind::kBinary;
    float squared_norm = data_.has_bias ? 1 : 0;
    for (float value : data_.features(i).values) squared_norm += value * value;
    const float step =
        std::min((is_binary ? 2 : 1) * scale_ / (weight * squared_norm), kLongestStep);
    if (!(step > 0)) return;
    if (is_binary) block[0] = -block[1];

    // The shares of the labels, less 1 at the truth: small values keep their digits that way.
    const Row shares = move_.rows(1, width)[0];
    assign(shares, [&](size_t j) { return step * (load(gradient, j) - top) - load(block, j); });
    const float moved = project(shares, truth, find(gradient, data_.n_labels, top));
    blocks_.loss[i] = sum(width, [&](size_t j) { return load(shares, j) * data_.costs(i, j); });

    const Row move = shares;
    for (size_t j = 0; j < width; j += kLanes) {
      const Vec difference = moved * one_hot(truth, j) - load(shares, j);
      store(move, j, difference - load(block, j));
      store(block, j, difference);
    }
    if (is_binary) block[0] = move[0] = 0;
    const float factor = weight / scale_;
    data_.add_feature(w_, lattice_.example, 0, factor, move);
    if (mass > 0) data_.add_feature(lag_, lattice_.example, 0, mass * factor, move);
  }

  // Projects on the points that sum to 0 and are at least -1 at the truth and 0 elsewhere, by
  // Newton's method on the shift. It leaves 0 at the truth, and returns the sum of the others.
  static float project(Row shares, size_t truth, size_t best) {
    float shift = std::max((shares[truth] + shares[best]) / 2, shares[best] - 1), n_free = -1;
    for (size_t turn = 0; turn < shares.size(); ++turn) {
      Vec excess{}, is_free{};
      for (size_t j = 0; j < shares.size(); j += kLanes) {
        const Vec shifted = load(shares, j) - shift, least = -one_hot(truth, j);
        excess += max(shifted, least);
        is_free += shifted > least ? broadcast(1) : Vec{};
      }
      const float count = sum(is_free);
      if (count == n_free || count == 0) break;
      n_free = count;
      shift += sum(excess) / count;
    }
    assign(shares, [&](size_t j) {
      return one_hot(truth, j) > 0 ? Vec{} : max(load(shares, j) - shift, Vec{});
    });
    const float total = absolute_sum(shares);
    if (total > 1) assign(shares, [&](size_t j) { return load(shares, j) / total; });
    return std::min(total, 1.f);
  }

  // A random order defeats the processor's own prefetching. Each stage needs the one before it.
  [[gnu::always_inline]] void prefetch_ahead(Integers coming) const {
    const size_t lead = data_.kind == Kind::kChain ? 1 : 3;  // steps; a classifier's are short
    if (coming.size() <= 3 * lead) return;
    prefetch(data_.token_starts.subspan(coming[3 * lead], 2));
    const Example later = data_.example(coming[2 * lead]);
    prefetch(data_.entry_starts.subspan(later.first, later.length + 1));
    const size_t i = coming[lead];
    const Example example = data_.example(i);
    const std::span<const float> values = data_.values_of(example);
    prefetch(values);
    if (!data_.is_dense)
      prefetch(data_.indices.subspan(data_.entry_starts[example.first], values.size()));
    prefetch(data_.labels.subspan(example.first, example.length));
    prefetch(data_.token_costs.subspan(example.first, example.length));
    prefetch(data_.example_weights.subspan(i, 1));
    prefetch(blocks_.loss.subspan(i, 1));
    prefetch(blocks_.unary_of(example).cells);
    prefetch(blocks_.transitions_of(data_, i).cells);
  }

  const FlatData& data_;
  Table w_, lag_;
  Blocks<float> blocks_;
  float scale_;
  Lattice lattice_;
  SparseDirection direction_;
  Scratch move_;
};

}  // namespace ssvmjax
