# `make docs` copies the pages into build/pages with the checkout's layout, so their links work in both.
site_name: mpjpy
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 4

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Overview: README.md
  - Learn:
      - docs/tutorial.md
      - docs/migrating.md
  - Write a program:
      - docs/messages.md
      - docs/collectives.md
      - docs/plans.md
      - docs/particles.md
      - docs/checkpoints.md
      - docs/compiled.md
      - docs/memory.md
      - docs/devices.md
      - docs/buffers.md
  - Run it:
      - docs/launching.md
      - docs/clusters.md
      - docs/containers.md
      - docs/bridge.md
      - docs/main-job.md
  - Find a fault:
      - docs/troubleshooting.md
      - docs/debugging.md
      - docs/profiling.md
      - docs/pytest.md
  - Look up:
      - docs/reference.md
      - docs/settings.md
      - docs/performance.md
      - docs/format.md
      - CHANGELOG.md
  - Change mpjpy:
      - docs/architecture.md
      - CONTRIBUTING.md
