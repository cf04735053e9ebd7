site_name: stiffbench
site_dir: build/manual
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /repository/
hooks: [scripts/manual_hook.py]
plugins:
  - search: { separator: '[\s\-.,=()\[\]]+' }
  - offline
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
extra:
  polyfills: [assets/iframe-worker.js]
extra_css: [assets/tables.css]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - Overview: index.md
  - tutorial.md
  - The four tracks:
      - solve.md
      - learning.md
      - emulation.md
      - step.md
  - Results:
      - taking-away.md
      - yardstick.md
      - findings.md
  - Your own work:
      - extending.md
      - outside.md
      - tuning.md
      - campaigns.md
      - Submitting results: repository/CONTRIBUTING.md.md
  - Reference:
      - commands.md
      - python.md
      - Methods:
          - methods.md
          - windows.md
          - step-methods.md
          - sources.md
      - Problems:
          - problem-files.md
          - keys.md
          - tables.md
          - gases.md
          - sbml.md
          - petab.md
          - kpp.md
          - musicbox.md
      - results.md
      - development.md
      - Changelog: repository/CHANGELOG.md.md
