"""The rules of docs/architecture.md: who may import whom, and which tables must agree."""

import ast
import re
import sys
from collections import Counter
from graphlib import TopologicalSorter

import pandas as pd
import pytest
import yaml

from securelearn_guard.config.starters import hook_entry
from securelearn_guard.formats.paths import FORMATS
from tests.support import PROJECT
from tests.support.command import run
from tests.support.data import POISONED, TRUSTED

PACKAGE = PROJECT / "securelearn_guard"
TREES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts): ast.parse(file.read_text(encoding="utf-8"))
    for file in PACKAGE.rglob("*.py")
}

# A part may import only itself and the parts above it, apart from the exceptions below.
LAYERS = """
    errors phrases progress threads files cache recent arrays arrow config result runner sources formats diff
    features learn noise rules verdict review accept explain findings pipeline signoff spot_check attempt
    repair history encoder_trial discover report evaluate github api cli __init__ __main__
""".split()  # noqa: SIM905
EXCEPTIONS = {
    "config": {"rules.registry"},
    "sources": {"formats.paths", "formats.json", "formats.io"},  # to tell a data file, and a renamed one
}


def imports(module):
    """The package's own modules that it imports, also inside functions and for type hints."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{module} has a relative import"
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (start + alias.name for alias in node.names):
                if name.startswith(f"{PACKAGE.name}."):
                    name = name.removeprefix(f"{PACKAGE.name}.")
                    parent = name.rpartition(".")[0]
                    yield next(
                        it for it in (name, f"{name}.__init__", parent, f"{parent}.__init__") if it in TREES
                    )


def within(module, parts):
    return any(f"{module}.".startswith(f"{part}.") for part in parts)


def users_of(*names):
    """The top-level parts in which any of these names, such as `sys.exit`, is used."""
    return {
        module.partition(".")[0]
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in names
    }


@pytest.mark.parametrize("part", sorted({module.partition(".")[0] for module in TREES}))
def test_imports_go_one_way(part):
    allowed = {*LAYERS[: LAYERS.index(part) + 1], *EXCEPTIONS.get(part, ())}
    pairs = [(module, other) for module in TREES if within(module, [part]) for other in imports(module)]
    assert [pair for pair in pairs if not within(pair[1], allowed)] == []


def test_no_modules_import_each_other_in_a_circle():
    order = TopologicalSorter({module: set(imports(module)) for module in TREES}).static_order()
    assert set(order) == TREES.keys()


def test_no_class_name_is_defined_twice():
    classes = [node for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    assert [name for name, count in Counter(node.name for node in classes).items() if count > 1] == []


def test_the_page_names_only_files_that_exist_and_every_part():
    page = (PROJECT / "docs/architecture.md").read_text(encoding="utf-8")
    prose = re.sub(r"(?s)```.*?```", "", page)
    named = set(re.findall(r"`([a-z_/]+(?:\.py|/))`", prose))
    assert [name for name in named if not ((PACKAGE / name).exists() or (PROJECT / name).exists())] == []
    parts = {module.partition(".")[0] for module in TREES} - {"__init__", "__main__"}
    assert parts - {name.partition("/")[0].removesuffix(".py") for name in named} == set()


def test_every_layer_exists():
    assert set(LAYERS) == {module.partition(".")[0] for module in TREES}


def test_only_the_command_prints_and_exits():
    assert users_of("print", "click.echo", "sys.stdout", "sys.stderr", "sys.exit") == {"cli", "__main__"}


def test_no_environment_variable_reaches_the_rules():
    assert users_of("os.environ", "os.getenv") <= {"cli", "sources", "github", "cache"}


@pytest.mark.parametrize("ending", [".csv", ".npz", ".parquet"])
@pytest.mark.parametrize("is_review", [False, True])
def test_a_failed_check_and_its_repair_load_no_slow_library(tmp_path, ending, is_review):
    for name, data in {"old": TRUSTED, "new": POISONED}.items():
        data.save(tmp_path / f"{name}.npz")
        table = pd.read_csv(data.save(tmp_path / f"{name}.csv"))
        table["town"] = [["Ayr", "Bath"][row % 2] for row in table.index]
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        table.to_parquet(tmp_path / f"{name}.parquet")
    program = [sys.executable, "-X", "importtime", "-m", PACKAGE.name, "check", f"new{ending}"]
    trusted = ["--reference", f"old{ending}"] if is_review else []
    outcome = run(*program, *trusted, "--max-fdr", "0.01", cwd=tmp_path)
    loaded = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert (outcome.code, loaded & {"jinja2", "pandas", "scipy", "sklearn"}) == (1, {"jinja2"})


@pytest.mark.parametrize("ending", FORMATS)
def test_pre_commit_passes_each_file_format_to_the_hook(ending):
    (published,) = yaml.safe_load((PROJECT / ".pre-commit-hooks.yaml").read_text(encoding="utf-8"))
    (local,) = hook_entry(None)["hooks"]
    assert local["files"] == published["files"]
    assert re.search(published["files"], f"data/train{ending}")
