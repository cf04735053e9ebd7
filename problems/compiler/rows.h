/* Takes some rows of its input arrays through `work`, a row in each lane, to its output arrays. */
typedef struct {
  void (*work)(V *, int);
  int table, most_tables, inputs, outputs;
  /* Of each array's variable in a table, inputs first. */
  const int *starts, *widths;
} Stage;

APART void on_rows(const Stage *stage, V *memory, long count, const long *rows,
                   const double *const *inputs, double *const *outputs) {
  const int most = stage->most_tables * LANES, *starts = stage->starts, *widths = stage->widths;
  for (; count > 0; count -= most, rows += most) {
    const int lanes = count < most ? (int)count : most, tables = (lanes + LANES - 1) / LANES;
#define COLUMN(i) ((double *)(memory + lane / LANES * stage->table + starts[i]) + lane % LANES)
    for (int lane = 0; lane < tables * LANES; lane++)
      for (int i = 0; i < stage->inputs; i++)
        put(COLUMN(i), inputs[i] + rows[lane < lanes ? lane : 0] * widths[i], widths[i]);
    stage->work(memory, tables);
    for (int lane = 0; lane < lanes; lane++)
      for (int i = stage->inputs; i < stage->inputs + stage->outputs; i++)
        get(outputs[i - stage->inputs] + rows[lane] * widths[i], COLUMN(i), widths[i]);
  }
}
