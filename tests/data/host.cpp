// A demanding caller of a gas's export: C++, with traps on, on threads with small stacks.
#include <fenv.h>
#include <pthread.h>

#include <cmath>
#include <cstdio>
#include <vector>

#include "chemistry.h"

const int TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW, CELLS = 67, THREADS = 4;

struct Work {
  std::vector<double> states;
  long failed;
  bool keeps_traps;
};

void *react(void *argument) {
  Work &work = *static_cast<Work *>(argument);
  std::vector<double> dt(CELLS, 1e-4), rates(CELLS * CHEMISTRY_SPECIES);
  for (int cell = 0; cell < CELLS; cell++)
    for (int i = 0; i < CHEMISTRY_SPECIES; i++)
      work.states.push_back(i ? chemistry_initial_state[i] : 20.0 * cell + 1000);
  work.states[0] = -300, dt[1] = NAN;
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(TRAPS);
  work.failed = chemistry_step(CELLS, work.states.data(), nullptr, dt.data(), 1e-3);
  work.failed += chemistry_step(1, work.states.data(), nullptr, dt.data(), NAN);
  work.failed += chemistry_rates(CELLS, work.states.data(), nullptr, rates.data());
  work.keeps_traps = fegetexcept() == TRAPS && !fetestexcept(FE_ALL_EXCEPT);
  return nullptr;
}

int main() {
  Work works[THREADS];
  pthread_t threads[THREADS];
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 128 * 1024);
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], &small, react, &works[i]);
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
  for (Work &work : works)
    std::printf("%ld %d %d\n", work.failed, work.keeps_traps, work.states == works[0].states);
}
