site_name: clstream
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages also open without a server
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
hooks: [website/hooks.py]
not_in_nav: |
  /configs/
  /examples/
  /reference/

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer]
extra_css: [site.css]

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Start: index.md
  - Tutorials:
      - Nuclei: tutorials/nuclei.md
      - Tomography: tutorials/tomography.md
      - Climate: tutorials/climate.md
  - Before you begin:
      - alternatives.md
      - offered.md
      - drivers.md
  - Jobs:
      - configs.md
      - commands.md
      - python.md
      - resume.md
  - Functions:
      - operations.md
      - axes.md
      - objects.md
      - geometry.md
      - kernels.md
      - reference.md
  - Files:
      - formats.md
      - outputs.md
      - cloud.md
  - Machines:
      - performance.md
      - memory.md
      - dask.md
      - machines.md
  - The project:
      - upgrading.md
      - architecture.md
