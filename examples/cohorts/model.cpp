#include "model.hpp"

#include <algorithm>
#include <span>
#include <thread>

namespace cohorts {
namespace {

using Density = std::vector<double>;

/// The fish start in the middle of the grid, and there are fewer of each older class.
Density founders(const Model& model, std::size_t age) {
  Density density(model.cells());
  for (std::size_t y = 0; y < model.side; ++y) {
    for (std::size_t x = 0; x < model.side; ++x) {
      const double east = (x + 0.5) / model.side - 0.5;
      const double north = (y + 0.5) / model.side - 0.5;
      density[y * model.side + x] = 1 / ((1.0 + age) * (1 + 40 * (east * east + north * north)));
    }
  }
  return density;
}

/// Older fish lay more eggs.
void spawn(const Model& model, std::size_t age, std::span<const double> spawners, Density& eggs) {
  const double fecundity = 2.0 * (age + 1) / model.ages;
  for (std::size_t cell = 0; cell < eggs.size(); ++cell) eggs[cell] += fecundity * spawners[cell];
}

/// Beverton and Holt's curve: the more eggs, the smaller the share that survives.
Density recruit(Density eggs) {
  for (double& cell : eggs) cell /= 1 + cell;
  return eggs;
}

/// One step of a cohort: diffusion within closed borders, and a mortality that falls with age.
void advance(const Model& model, std::size_t age, const Density& density, Density& next) {
  constexpr double diffusion = 0.2;
  const double survival = 0.9 - 0.3 / (1.0 + age);
  const std::size_t last = model.side - 1;
  for (std::size_t y = 0; y <= last; ++y) {
    const double* row = &density[y * model.side];
    const double* south = y > 0 ? row - model.side : row;
    const double* north = y < last ? row + model.side : row;
    for (std::size_t x = 0; x <= last; ++x) {
      const double around = row[x > 0 ? x - 1 : x] + row[std::min(x + 1, last)] + south[x] + north[x];
      next[y * model.side + x] = survival * (row[x] + diffusion * (around - 4 * row[x]));
    }
  }
  std::this_thread::sleep_for(model.pause);
}

/// The chunks that a cohort is born from, by age: what every class wrote one step earlier.
std::vector<std::size_t> parents_of(const Model& model, std::size_t cohort) {
  std::vector<std::size_t> chunks;
  for (std::size_t age = 0; cohort >= model.ages && age < model.ages; ++age) {
    chunks.push_back(model.chunk(cohort - age - 1, age));
  }
  return chunks;
}

Density newborns(const Model& model, std::size_t cohort, const drover::Array<double>& history) {
  Density eggs(model.cells());
  Density spawners(model.cells());
  for (std::size_t age = 0; const std::size_t chunk : parents_of(model, cohort)) {
    history.get(chunk, spawners);
    spawn(model, age++, spawners, eggs);
  }
  return recruit(std::move(eggs));
}

void live(std::size_t cohort, const Model& model, const drover::Array<double>& history) {
  const bool founder = cohort < model.ages;
  std::size_t age = founder ? model.ages - 1 - cohort : 0;
  Density density = founder ? founders(model, age) : newborns(model, cohort, history);
  Density next(model.cells());
  for (; age < std::min(model.ages, model.cohorts() - cohort); ++age) {
    advance(model, age, density, next);
    history.put(model.chunk(cohort, age), next);
    density.swap(next);
  }
}

}  // namespace

drover::Array<double> make_history(drover::Pool& pool, const Model& model) {
  return pool.array<double>(model.ages * model.steps, model.cells());
}

void simulate(drover::Pool& pool, const Model& model, const drover::Array<double>& history) {
  std::vector<drover::Future<void>> lives;
  for (std::size_t cohort = 0; cohort < model.cohorts(); ++cohort) {
    drover::TaskOptions options{.name = "cohort " + std::to_string(cohort)};
    for (const std::size_t chunk : parents_of(model, cohort)) options.after.push_back(history.chunk(chunk));
    lives.push_back(pool.submit(options, live, cohort, model, history));
  }
  for (const auto& life : lives) life.get();
}

std::vector<Density> simulate_serially(const Model& model) {
  std::vector<Density> history(model.ages * model.steps, Density(model.cells()));
  std::vector<Density> by_age(model.ages);
  for (std::size_t age = 0; age < model.ages; ++age) by_age[age] = founders(model, age);
  for (std::size_t step = 0; step < model.steps; ++step) {
    Density eggs(model.cells());
    for (std::size_t age = 0; age < model.ages; ++age) {
      Density& next = history[model.chunk(step + model.ages - 1 - age, age)];
      advance(model, age, by_age[age], next);
      spawn(model, age, next, eggs);
      by_age[age] = next;
    }
    by_age.pop_back();
    by_age.insert(by_age.begin(), recruit(std::move(eggs)));
  }
  return history;
}

}  // namespace cohorts
