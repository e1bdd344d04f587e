// StarPU with its default scheduler: two workers in one process, or one in each of two ranks. On ranks,
// each inserts every task, as StarPU-MPI asks, and results end on rank 0. sweep.hpp has the arguments.

#include <starpu.h>
#include <starpu_mpi.h>

#include <array>
#include <cstdint>
#include <memory>
#include <numeric>

#include "bench/sweep.hpp"

namespace {

/// StarPU leaves the size of tasks to the program. These few are enough to balance the load.
constexpr long chunks_of_a_map = 16;

int own_rank = 0;
int world_size = 1;

void require(int status) {
  if (status != 0) throw std::runtime_error(fmt::format("StarPU failed with status {}", status));
}

std::span<long> vector_in(void* buffer) {
  const auto* vector = static_cast<starpu_vector_interface*>(buffer);
  return {reinterpret_cast<long*>(vector->ptr), vector->nx};
}

void run_items(void** buffers, void* arguments) {
  long item = 0;
  long steps = 0;
  starpu_codelet_unpack_args(arguments, &item, &steps);
  for (long& result : vector_in(buffers[0])) result = bench::task(item++, steps);
}

void run_cell(void** buffers, void* arguments) {
  long steps = 0;
  starpu_codelet_unpack_args(arguments, &steps);
  vector_in(buffers[0])[0] = bench::cell(vector_in(buffers[1])[0], vector_in(buffers[2])[0], steps);
}

starpu_codelet codelet_of(starpu_cpu_func_t function) {
  starpu_codelet codelet;
  starpu_codelet_init(&codelet);
  codelet.cpu_funcs[0] = function;
  codelet.nbuffers = STARPU_VARIABLE_NBUFFERS;
  return codelet;
}

starpu_data_handle_t enrol(std::span<long> values, long tag, int owner) {
  starpu_data_handle_t handle = nullptr;
  starpu_vector_data_register(&handle, STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(values.data()),
                              values.size(), sizeof(long));
  if (world_size > 1) starpu_mpi_data_register(handle, tag, owner);
  return handle;
}

template <class... Args>
void insert(starpu_codelet& codelet, int rank, Args... args) {
  require(world_size > 1
              ? starpu_mpi_task_insert(MPI_COMM_WORLD, &codelet, args..., STARPU_EXECUTE_ON_NODE, rank, 0)
              : starpu_task_insert(&codelet, args..., 0));
}

void finish(std::span<const starpu_data_handle_t> handles) {
  require(world_size > 1 ? starpu_mpi_wait_for_all(MPI_COMM_WORLD) : starpu_task_wait_for_all());
  for (starpu_data_handle_t handle : handles) starpu_data_unregister(handle);
}

void in_chunks(long count, long steps, long chunk) {
  starpu_codelet codelet = codelet_of(run_items);
  const auto results = std::make_unique_for_overwrite<long[]>(count);
  std::vector<starpu_data_handle_t> handles;
  for (long first = 0; first < count; first += chunk) {
    const long index = first / chunk;
    handles.push_back(enrol({&results[first], results.get() + std::min(first + chunk, count)}, index, 0));
    insert(codelet, static_cast<int>(index % 2), STARPU_W, handles.back(), STARPU_VALUE, &first, sizeof first,
           STARPU_VALUE, &steps, sizeof steps);
  }
  finish(handles);
  if (own_rank == 0) bench::check_sum(std::reduce(results.get(), results.get() + count), count);
}

void starpu_map(long count, long steps) { in_chunks(count, steps, (count - 1) / chunks_of_a_map + 1); }
void starpu_submit(long count, long steps) { in_chunks(count, steps, 1); }

/// Two rows take turns, and each column stays with its rank.
void starpu_stencil(long count, long steps) {
  starpu_codelet codelet = codelet_of(run_cell);
  std::array<long, 4> values{};
  std::array<starpu_data_handle_t, 4> handles{};
  for (int i = 0; i < 4; ++i) handles[i] = enrol({&values[i], 1}, i, i % 2);
  for (long index = 0; index < count; ++index) {
    const long before = index % 4 < 2 ? 2 : 0;
    insert(codelet, static_cast<int>(index % 2), STARPU_W, handles[index % 4], STARPU_R, handles[before],
           STARPU_R, handles[before + 1], STARPU_VALUE, &steps, sizeof steps);
  }
  finish(handles);
  const long own = values[(count - 2) % 4 + own_rank];
  bench::check_stencil(own, own, count);
}

double rank_zeros(double value) {
  MPI_Bcast(&value, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  return value;
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  starpu_conf conf;
  starpu_conf_init(&conf);
  conf.ncpus = 2 / world_size;
  conf.ncuda = conf.nopencl = 0;
  require(starpu_init(&conf));
  if (world_size > 1) require(starpu_mpi_init(&argc, &argv, 0));

  // Idle workers spin, and must not slow the plain loop that the efficiency is measured against.
  const auto awake = [](bench::Pattern pattern) {
    return [pattern](long count, long steps) {
      starpu_resume();
      pattern(count, steps);
      starpu_pause();
    };
  };
  starpu_pause();
  const int status = bench::Sweep(rank_zeros)
                         .run({{"map", awake(starpu_map)},
                               {"submit", awake(starpu_submit)},
                               {"stencil", awake(starpu_stencil)}},
                              {argv + 1, argv + argc}, own_rank == 0);
  starpu_resume();

  if (world_size > 1) starpu_mpi_shutdown();
  starpu_shutdown();
  MPI_Finalize();
  return status;
}
