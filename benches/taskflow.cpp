// The `grid100` workload (configs/grid100.toml) on Taskflow: a graph per stream, on a plain array.
//   g++ -O2 -std=c++20 -pthread -I TASKFLOW/include taskflow.cpp -o taskflow
//   ./taskflow THREADS STREAMS SECONDS
#include <taskflow/taskflow.hpp>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int kSide = 10;

struct alignas(128) Stream {
  tf::Taskflow graph;
  uint64_t value[kSide][kSide] = {};

  Stream() {
    tf::Task task[kSide][kSide];
    // Each task of the first layer counts the events itself, so the graph needs no extra node.
    for (int i = 0; i < kSide; ++i) task[0][i] = graph.emplace([this, i] { ++value[0][i]; });
    for (int l = 1; l < kSide; ++l)
      for (int i = 0; i < kSide; ++i) {
        int j = (i + 1) % kSide;
        task[l][i] =
            graph.emplace([this, l, i, j] { value[l][i] = value[l - 1][i] + value[l - 1][j]; });
        task[l][i].succeed(task[l - 1][i], task[l - 1][j]);
      }
  }
};

int main(int argc, char** argv) {
  if (argc != 4 || atoi(argv[1]) < 1 || atoi(argv[2]) < 1)
    return fprintf(stderr, "usage: taskflow THREADS STREAMS SECONDS\n"), 2;
  int threads = atoi(argv[1]);
  double wanted = atof(argv[3]);
  std::vector<Stream> streams(atoi(argv[2]));
  tf::Executor executor(threads);
  uint64_t done = 0;
  auto secondsFor = [&](uint64_t events) {
    auto start = std::chrono::steady_clock::now();
    for (auto& stream : streams) executor.run_n(stream.graph, events);
    executor.wait_for_all();
    done += events;
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };

  // The warm-up also finds how many events fill the time.
  uint64_t events = 64;
  double seconds;
  while ((seconds = secondsFor(events)) < wanted / 8) events *= 2;
  events = events * wanted / seconds + 1;
  seconds = secondsFor(events);

  for (auto& stream : streams)
    for (uint64_t sum : stream.value[kSide - 1])
      if (sum != done << (kSide - 1)) return fprintf(stderr, "wrong sum\n"), 1;
  printf("taskflow threads %d streams %zu: %.0f events/s\n", threads, streams.size(),
         events * streams.size() / seconds);
}
