- id: securelearn-guard
  name: securelearn-guard
  description: Refuses a change that poisons training data.
  entry: securelearn-guard hook
  language: python
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: 3.2.0
  # On a commit or push the hook asks git what changed, since deleted files, links and files that merged
  # cleanly are never passed to it. The names matter only to `pre-commit run`.
  always_run: true
  files: '(?i)\.(csv|tsv|jsonl?|ndjson|np[yz]|txt|parquet|gz|dvc|jpe?g|jfif|png|webp|bmp|gif|tiff?|p[bgnp]m|avif)$|(^|/)dvc\.lock$|^\.securelearn-guard\.yaml$'
  require_serial: true
  verbose: true
