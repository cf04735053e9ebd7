#!/usr/bin/env bash
# Makes results/published, or the parts that are named. Run it from the project's root, with
# the dev extra and pydiffsol installed, and keep the cores free. The runs are made under
# results/local/publishing, where they resume, and are then packed.
set -euo pipefail
published=results/published
#: stiffbench in the environment of environment.yml.
with_assimulo=${WITH_ASSIMULO:-micromamba run -n stiffbench stiffbench}
pinns=(--method pinn --method adaptive-pinn --method stiff-pinn)

run() { stiffbench run --device cpu --no-figures --out "$work" "$@"; }
# Draws the part's figures, and keeps those whose names end as given.
keep_figures() {
  stiffbench leaderboard "$work" > /dev/null
  find "$work/figures" -type f ! -name "*_$1.png" -delete
}
pack() {
  rm -rf "${published:?}/$part"
  stiffbench pack "$work" --out "$published/$part"
}

main() {
  run --all --seeds 3
  $with_assimulo run --method assimulo-cvode --method assimulo-radau5 --seeds 3 --no-figures --out "$work"
  stiffbench leaderboard "$work" > /dev/null
  rm -rf $published/{runs.jsonl,problems,figures}
  stiffbench pack "$work" --out $published
  for submission in results/submissions/*/; do stiffbench submit "$submission" --run > /dev/null; done
  stiffbench report $published
  stiffbench leaderboard $published --paper --format markdown > $published/overview.md
}

curves() {
  run --problem ch4-stirred --method step-net --method isat --method skeletal \
    --set isat.error=5e-4,2e-3,1e-2,4e-2 --set skeletal.error=3e-3,1e-2,4e-2
  run --problem ch4-flame --method skeletal --set error=1e-3,3e-3
  keep_figures curve
  pack
}

# One run at a time, as their CPU times are compared.
optimisers() {
  local options=(--problem rober --problem pollu --jobs 1)
  local others=(--method pinn --method adaptive-pinn --method preconditioned-pinn)
  run --method stiff-pinn "${options[@]}" --seeds 3
  run --method stiff-pinn --set optimiser=adam "${options[@]}" --seeds 3
  run "${others[@]}" "${options[@]}" --seeds 3
  run "${others[@]}" --set optimiser=adam "${options[@]}" --seeds 3
  pack
}

tuning() {
  local options=(--trials 20 --max-seconds 6 --device cpu --no-figures --out "$work")
  stiffbench tune --problem rober "${pinns[@]}" --set optimiser=adam "${options[@]}"
  stiffbench tune --problem h2-ignition --track emulate "${options[@]}"
  pack
}

bases() {
  run --method collocation --method marching-pinn --set marching-pinn.frozen=false,true --seeds 3
  pack
}

# The budgets are in steps, which no load on the machine changes.
causes() {
  local options=(--problem rober --problem lotka-volterra --problem h2-ignition --seeds 3)
  local tight=(--set rtol=1e-5 --set floor=1e-6 --set trace=1e-9)
  local loose=(--set rtol=1e-2 --set floor=1e-2 --set trace=1e-5)
  lm() { run --method marching-pinn --set hold=true --set steps=1500 "$@" "${options[@]}"; }
  adam() { run --method marching-pinn --set hold=true --set steps=10000 --set optimiser=adam "$@" "${options[@]}"; }
  # Each switch turned, at one tolerance.
  lm "${tight[@]}" --set hints=false,true
  for switch in frozen=true precondition=false qss=listed windows=false; do
    lm "${tight[@]}" --set $switch
  done
  adam "${tight[@]}"
  run --method collocation --set hold=true --set steps=1500 "${tight[@]}" "${options[@]}"
  # At a tolerance that Adam can meet.
  lm "${loose[@]}" --set precondition=true,false
  adam "${loose[@]}" --set precondition=true,false
  # A single network, with none of these and with the aids that the other PINNs have.
  local plain=("${tight[@]}" --set windows=false --set precondition=false)
  adam "${plain[@]}" --set hints=false,true
  run --method preconditioned-pinn --set steps=1500 --set optimiser=adam --param solve.hints=0,1 "${options[@]}"
  # On the ignition, the roots at an untrained network's states would take ten minutes a run.
  options=(--problem rober --problem lotka-volterra --seeds 3)
  adam "${plain[@]}" --set qss=listed
  pack
  python results/causes.py "$work" > $published/causes.md
}

weighting() {
  local options=(--problem rober --param k1=4e-5 --param k3=1 --param k2=300 --method adaptive-pinn
    --set rule=equal-norms,max-over-mean --set rebalance_every=10,100 --set optimiser=adam --seeds 3)
  run "${options[@]}"
  run "${options[@]}" --max-seconds 4
  pack
}

examples() {
  run --problem h2-ignition --method aligned-net --method deeponet --method interpolation \
    --param emulate.train=50,200,800 --max-seconds 6
  keep_figures data
  pack
}

network_sizes() {
  run --problem rober --method stiff-pinn --set hidden=64x4,64x5,128x2,128x3,256x1 --seeds 3
  pack
}

paper_recipe() {
  run --problem rober --method stiff-pinn --profile paper
  pack
  python results/table_1.py $published/network-sizes $published/paper-recipe > $published/table-1.md
}

cases() {
  run --problem tests/data/chain.toml --method pinn --method adaptive-pinn --seeds 3
  run --problem tests/data/intermediate.toml --method stiff-pinn --seeds 3
  run --problem tests/data/logistic.toml --method preconditioned-pinn --seeds 3
  run --problem tests/data/rober-unobserved.toml --method hybrid-node --seeds 3
  run --problem alpha-pinene --param learn.holdout=0 --method least-squares --seeds 3
  run --problem pollu --method stiff-pinn --set qss=auto --set precondition=true --seeds 3
  run --problem rober --problem pollu --method dopri5 --set qss=auto
  pack
}

long_flows() {
  run --problem h2-stirred --problem ch4-stirred --method step-net --method isat --param step.steps=10000
  pack
}

flame_speeds() {
  python results/flame_speeds.py > $published/flame-speeds.md
}

# The reactor's times go with the root of dt, so that each flow lasts a residence time or more.
map() {
  for point in "1e-7 3e-4 3e-5 40 3000" "1e-5 3e-3 3e-4 50 900" "1e-3 3e-2 3e-3 100 300"; do
    read -r dt residence mixing particles steps <<< "$point"
    run --problem results/map/hydrogen.toml --problem results/map/methane.toml \
      --problem results/map/dodecane.toml --method step-net --method isat \
      --param step.dt="$dt" --param step.residence="$residence" --param step.mixing="$mixing" \
      --param step.pairing="$mixing" --param step.particles="$particles" --param step.steps="$steps"
  done
  pack
  python results/step_map.py "$work" $published/map.png > $published/map.md
}

work_precision() {
  run --problem rober --problem pollu --track solve --set steps=300,1000,3000,10000 \
    --set rtol=1e-3,1e-5,1e-7,1e-9 --set marching-pinn.steps=50000 --set dopri5.qss=auto \
    --set={pinn,adaptive-pinn,stiff-pinn,preconditioned-pinn}.optimiser=adam
  keep_figures work-precision
  pack
}

# With k2 = 300 k3^2 the reduced system stays the same, so only the stiffness varies.
stiffness() {
  for pair in "1e-4 3e-6" "1e-2 3e-2" "1 3e2" "1e2 3e6" "1e4 3e10"; do
    read -r k3 k2 <<< "$pair"
    run --problem rober "${pinns[@]}" --method preconditioned-pinn --set steps=3000 --seeds 3 \
      --set optimiser=adam --param k1=4e-5 --param k3="$k3" --param k2="$k2"
  done
  keep_figures stiffness
  pack
}

settling() {
  run --problem rober --method preconditioned-pinn --set settle=true,false --set steps=3000 --set optimiser=adam --seeds 5
  pack
}

# A missed target, for which pytest exits with 1, is a result too.
timings() { pytest -q -rP "$@" || [ $? = 1 ]; }

generated_solver() {
  timings tests/benchmarks/test_generated_solver.py
  cp results/local/benchmarks.md $published/generated-solver.md
}

# The race's own benchmarks add no row.
benchmarks() {
  timings tests/benchmarks --ignore-glob "*/test_generated_solver.py" --ignore-glob "*/test_race.py"
  cp results/local/benchmarks.md $published
}

all="main curves optimisers tuning bases causes weighting examples network-sizes paper-recipe cases long-flows flame-speeds map work-precision stiffness settling generated-solver benchmarks"
for part in ${*:-$all}; do
  work=results/local/publishing/$part
  ${part//-/_}
done
