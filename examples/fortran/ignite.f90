! Cells of hydrogen and air, each hotter than the last, react for 0.1 ms.
!
!     stiffbench export h2-ignition --c h2
!     cc -O2 -march=native -c h2/chemistry.c
!     gfortran h2/chemistry.f90 examples/fortran/ignite.f90 chemistry.o -o ignite && ./ignite

program ignite
  use, intrinsic :: iso_c_binding, only: c_double, c_long
  use chemistry
  implicit none

  integer(c_long), parameter :: cells = 5
  real(c_double) :: states(chemistry_species_count, cells), pressures(cells), dt(cells)
  integer(c_long) :: cell, failed

  do cell = 1, cells
    states(:, cell) = chemistry_initial_state
    states(1, cell) = 700 + 200 * cell
  end do
  pressures = 101325
  dt = 1e-4_c_double

  failed = chemistry_step(cells, states, pressures, dt, 1e-4_c_double)

  print "(3a)", chemistry_species(1), ",", chemistry_species(2)
  print "(es12.6, ',', es12.6)", states(1:2, :)
  if (failed > 0) error stop "some cells failed"
end program
