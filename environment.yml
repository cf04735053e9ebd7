# Assimulo installs from conda-forge only. Create this environment, then install stiffbench in it:
#   micromamba create -y -f environment.yml
#   micromamba run -n stiffbench pip install -c constraints.txt .
name: stiffbench
channels:
  - conda-forge
dependencies:
  - python=3.11
  - assimulo=3.7.3
  # As in constraints.txt, so that pip keeps the builds that Assimulo is linked against.
  - numpy=2.4.6
  - scipy=1.17.1
  - pip
