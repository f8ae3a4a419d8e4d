site_name: ttrt
site_description: Run Tenstorrent programs on a simulated mesh, on any CPU
copyright: An independent project, not Tenstorrent's. Apache 2.0.

theme:
  name: readthedocs
  highlightjs: false

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.snippets: {check_paths: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [runtime]
          options:
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/check-a-model.md
      - guides/debug-a-miscompile.md
      - guides/fit-and-precision.md
      - guides/ci.md
  - Concepts: concepts.md
  - Reference:
      - reference/commands.md
      - reference/cli.md
      - reference/python.md
      - reference/api.md
      - reference/compiling.md
      - reference/operators.md
      - reference/verdict.md
      - reference/report.md
      - reference/stages.md
      - reference/testing.md
      - reference/card.md
      - reference/memory.md
      - reference/arithmetic.md
      - reference/precision.md
      - reference/differences.md
      - reference/binaries.md
      - reference/mlir-text.md
      - reference/ttir.md
      - reference/stablehlo.md
      - reference/ops.md
      - reference/host-functions.md
      - reference/formats.md
      - reference/upstream-api.md
      - reference/distributed.md
      - reference/limits.md
  - Evidence: evidence.md
  - Changelog: changelog.md
  - Contributing:
      - contributing.md
      - architecture.md
