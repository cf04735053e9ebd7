/* Cells of hydrogen and air, each hotter than the last, react for 0.1 ms.

       stiffbench export h2-ignition --c h2
       cc -O2 -march=native -I h2 h2/chemistry.c examples/c/ignite.c -lm -o ignite && ./ignite */

#include <stdio.h>
#include <string.h>

#include "chemistry.h"

enum { CELLS = 5 };

int main(void) {
  double states[CELLS][CHEMISTRY_SPECIES], pressures[CELLS], dt[CELLS];
  for (int cell = 0; cell < CELLS; cell++) {
    memcpy(states[cell], chemistry_initial_state, sizeof states[cell]);
    states[cell][0] = 900 + 200 * cell;
    pressures[cell] = 101325;
    dt[cell] = 1e-4;
  }

  long failed = chemistry_step(CELLS, &states[0][0], pressures, dt, 1e-4);

  printf("%s,%s\n", chemistry_species[0], chemistry_species[1]);
  for (int cell = 0; cell < CELLS; cell++) printf("%.6e,%.6e\n", states[cell][0], states[cell][1]);
  return failed > 0;
}
