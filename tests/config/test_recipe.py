import sys
from pathlib import Path

import pytest

from zoo.config.combination import combinations
from zoo.config.recipe import read_grid
from zoo.config.recipe_files import dump, shipped_recipes
from zoo.errors import ZooError
from zoo.registry import Registry

BASE = "data: demo\nbackbone: yamnet\n"


def resolve(text, *overrides, encoding="utf-8"):
    Path("sub").mkdir(exist_ok=True)
    Path("sub/r.yaml").write_bytes(text.encode(encoding))
    return combinations(read_grid("sub/r.yaml", overrides))


@pytest.mark.parametrize("name", list(shipped_recipes()))
def test_every_shipped_recipe_is_valid_and_its_resolved_form_is_the_same(name):
    resolved = combinations(read_grid(name))
    assert len({one.id for one in resolved}) == len(resolved)
    [again] = resolve(dump(resolved[0].resolved))
    assert again.resolved == resolved[0].resolved


def test_a_grid_gives_every_combination_a_readable_and_stable_id():
    grid = "data: demo\ngrid:\n  backbone: [yamnet, 'timm:resnet34']\n  train.epochs: [30, 5]\n"
    ids = [one.id for one in resolve(grid)]
    assert (ids[0], len(set(ids))) == ("yamnet-linear", 4)
    assert resolve(BASE, "train.epochs=5")[0].id == ids[1]


def test_overrides_reach_into_bare_names_and_pin_the_grid():
    recipe = BASE + "augment: [pitch_shift]\ngrid: {train.lr: [0.1, 0.2]}"
    [one] = resolve(recipe, "backbone.fill=zeros", "head.depths=last", "augment.pitch_shift.p=1", "train.lr=1e-4")
    assert (one.parts["backbone"]["fill"], one.parts["head"]["depths"]) == ("zeros", "last")
    assert (one.parts["augment"][0]["p"], one.train.lr) == (1, 1e-4)


def test_an_override_leaves_the_grids_other_keys():
    grid = BASE + "grid: {backbone.fill: [zeros, repeat], head.name: [linear, mlp], split: [auto, random]}"
    assert len(resolve(grid, "backbone=mfcc", "head=lstm", "split={test: 0.1}")) == 2


def test_paths_start_at_the_recipe_and_in_overrides_at_the_working_folder():
    [one] = resolve("data: {path: audio\\clips}\nbackbone: ast", "backbone.weights=./mine")
    assert one.data["path"] == str(Path("sub/audio/clips").resolve())
    assert one.parts["backbone"]["weights"] == str(Path("mine").resolve())


def test_a_recipe_extends_another_and_backbones_bring_defaults():
    [one] = resolve("extends: ast_audioset_us8k\nbackbone: {stride: 16}\ntrain: {epochs: 2}")
    assert (one.parts["backbone"]["name"], one.train.epochs, one.train.batch_size) == ("ast", 2, 48)
    assert resolve(BASE, "train.unfreeze=all")[0].train.relative_lr == 0.01


def test_a_rate_that_is_given_is_the_backbones_too():
    [one] = resolve(BASE, "train.unfreeze=all", "train.lr=1e-5")
    assert (one.train.lr, one.train.relative_lr) == (1e-5, None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_recipe_as_windows_saves_it(encoding):
    text = "# Café\ndata: {path: données, columns: {label: no}}\nbackbone: yamnet\n"
    assert resolve(text.replace("\n", "\r\n"), encoding=encoding) == resolve(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "haed: linear", "haed: unknown key. Did you mean 'head'"),
        (BASE + "train: {epoch: 3}", "train.epoch: unknown key. Did you mean 'epochs'"),
        (BASE + "head: {name: linear, depth: last}", "head.depth: unknown key. Did you mean 'depths'"),
        (BASE + "augment: [spec_augment]", "Did you mean 'specaugment'"),
        ("data: esc-10\nbackbone: yamnet", "Did you mean 'esc10'"),
        ("data: demo\nbackbone: os.system", "Unknown backbone"),
        ("backbone: mfcc", "data: Field required"),
        (BASE + "train: {epochs: 0}", "train.epochs"),
        (BASE + "train: {epochs: true}", "train.epochs"),
        (BASE + "grid: {head: linear}", "give a list"),
        (BASE + "data: esc10", "line 3 .*duplicate key"),
        (BASE + "head: !!python/name:os.system", "not valid YAML"),
        ("- a list", "not a recipe"),
        ("extends: r.yaml", "in a circle"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested deeper"),
        ("a: &a [*a]", "nested deeper"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)), "20,000 values"),
        ("#" * (2 << 20), "larger than the limit"),
        (BASE + f"grid: {{seed: {list(range(99))}, train.epochs: {list(range(1, 99))}}}", "limit is 1,000"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_are_refused_with_their_cause(text, message):
    with pytest.raises(ZooError, match=message):
        resolve(text)


def test_another_package_adds_components_through_entry_points(tmp_path, monkeypatch):
    (tmp_path / "plug.py").write_text("def make(*, size: int = 1):\n    return size\n")
    (info := tmp_path / "plug-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plug\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[zoo.heads]\nplugged = plug:make\n")
    monkeypatch.syspath_prepend(tmp_path)
    registry = Registry("head", {})
    assert "plugged" in registry.entries
    assert "plug" not in sys.modules
    assert registry.create({"name": "plugged", "size": 3}) == 3
