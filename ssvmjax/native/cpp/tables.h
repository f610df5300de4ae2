// The end of a pass of BCFW, in two sweeps over its tables of weights.
//
// Between them, bcfw.py turns the inner products into the shares by which the tables are mixed.
// `_finish_pass` in solvers/bcfw.py is their reference.
#pragma once

#include "chunks.h"
#include "vectors.h"

namespace ssvmjax {

// Up to three inner products.
struct Products {
  double values[3]{};

  Products operator+(const Products& other) const {
    return {
        {values[0] + other.values[0], values[1] + other.values[1], values[2] + other.values[2]}};
  }
};

// Calls add(j, totals) for each vector of a table, where `totals` are three running sums.
template <class Add>
Products sweep_table(size_t size, size_t n_threads, Add add) {
  constexpr size_t kChunkFloats = 1 << 18, kRun = 1 << 10;  // a run is summed in single precision
  const size_t n_runs = (size + kRun - 1) / kRun;
  return sum_chunks(
      n_runs, count_chunks(size, kChunkFloats), n_threads, [&](size_t, size_t first, size_t end) {
        Products products;
        for (size_t run = first; run < end; ++run) {
          Vec totals[3]{};
          for (size_t j = run * kRun; j < std::min(size, (run + 1) * kRun); j += kLanes)
            add(j, totals);
          products = products + Products{{sum(totals[0]), sum(totals[1]), sum(totals[2])}};
        }
        return products;
      });
}

inline double squared_norm(ConstRow table, size_t n_threads) {
  const auto add = [=](size_t j, Vec* totals) { totals[0] += load(table, j) * load(table, j); };
  return sweep_table(table.size(), n_threads, add).values[0];
}

template <class T>
struct Tables {
  std::span<T> w, lag, centre, bound;
  ConstRow point;
  float mass;  // the pass's average weights are w - lag / mass

  Vec centre_move(size_t j) const {
    return load(w, j) - load(lag, j) * (1 / std::max(mass, 1.f)) - load(centre, j);
  }
};

// |average - centre|^2; and for move = point - bound, <bound, move> and |move|^2.
inline Products measure(Tables<const float> tables, size_t n_threads) {
  return sweep_table(tables.w.size(), n_threads, [=](size_t j, Vec* totals) {
    const Vec centre_move = tables.centre_move(j), bound = load(tables.bound, j);
    const Vec move = load(tables.point, j) - bound;
    totals[0] += centre_move * centre_move;
    totals[1] += bound * move;
    totals[2] += move * move;
  });
}

struct Shares {
  float pace;           // of the way from the centre to the average
  float step;           // of the way from the bound to the point
  float point, centre;  // in the new weights
};

// Moves the centre and the bound, and starts the next pass's weights. Returns |bound|^2.
inline double mix(Tables<float> tables, Shares shares, size_t n_threads) {
  const auto update = [=](size_t j, Vec* totals) {
    const Vec point = load(tables.point, j);
    const Vec centre = load(tables.centre, j) + shares.pace * tables.centre_move(j);
    const Vec bound = (1 - shares.step) * load(tables.bound, j) + shares.step * point;
    store(tables.centre, j, centre);
    store(tables.bound, j, bound);
    store(tables.w, j, shares.point * point + shares.centre * centre);
    store(tables.lag, j, Vec{});
    totals[0] += bound * bound;
  };
  return sweep_table(tables.w.size(), n_threads, update).values[0];
}

}  // namespace ssvmjax
