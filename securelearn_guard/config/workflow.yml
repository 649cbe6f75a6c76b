name: securelearn-guard

on:
  pull_request:
    # "edited" covers a change of base branch.
    types: [opened, synchronize, reopened, edited]
  # An approval lets a pull request's own policy and accepted rows count.
  pull_request_review:
    types: [submitted, dismissed]
  merge_group:
  push:
    branches: [$branch]

permissions: {}

concurrency:
  group: securelearn-guard-${{ github.event_name }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  check:
    name: securelearn-guard
    if: github.event.pull_request.state != 'closed'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: $action
$inputs