# `make docs` copies the pages into build/pages as they lie in the repository, so that the same
# links work on the site and on a git host.
site_name: demoreel
docs_dir: build/pages
site_dir: build/site
strict: true
use_directory_urls: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # A web font would come from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Overview: README.md
  - Tutorial: docs/tutorial.md
  - Guides:
      - docs/guides/mp4-and-csv.md
      - docs/guides/find-bad-episodes.md
      - docs/guides/joints-to-end-effector.md
      - docs/guides/lerobot-v3-to-openpi.md
      - docs/guides/train-from-a-bucket.md
      - docs/migrating.md
  - Convert and record:
      - docs/converting.md
      - docs/recording.md
      - docs/clusters.md
  - Review:
      - docs/checking.md
      - docs/scoring.md
      - docs/viewing.md
      - docs/comparing.md
  - Edit:
      - docs/editing.md
      - docs/in-place.md
      - docs/actions.md
      - docs/mirroring.md
  - Train:
      - docs/trainers.md
      - docs/no-copy.md
      - docs/training.md
  - Formats:
      - docs/formats.md
      - docs/lerobot.md
      - docs/rlds.md
      - docs/hdf5.md
      - docs/zarr.md
      - docs/ros.md
      - docs/folders.md
      - docs/sidecar.md
  - Reference:
      - docs/cli.md
      - docs/python.md
      - docs/api/functions.md
      - docs/api/edits.md
      - docs/api/classes.md
      - docs/glossary.md
      - docs/limits.md
      - docs/benchmarks.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
      - docs/architecture.md
