# The hooks run the locked tools in .venv, so they agree with `make lint`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: import-linter
        name: import layers
        entry: .venv/bin/lint-imports --no-logo
        language: system
        types: [python]
        pass_filenames: false
      - id: biome
        name: biome
        entry: npm run --silent format
        language: system
        types: [javascript]
        pass_filenames: false
