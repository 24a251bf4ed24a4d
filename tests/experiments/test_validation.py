from pathlib import Path

import pytest

from harness import Request
from harness.errors import UserError
from harness.experiments.study import load_study
from harness.experiments.validation import validate_study

OVERSIZED_GRID = "[grid]\n" + "".join(f"{name} = {list(range(30))}\n" for name in "abcdef")


def test_variants_are_crossed_with_the_grid(tmp_path):
    lines = [
        "\ufeff[variants]",
        "a = {hops = 1}",
        "b = {like = 'a', pos = false, reference = 'a'}",
        "[grid]",
        "hidden = [4, 8]",
    ]
    path = tmp_path / "study.toml"
    path.write_bytes("\r\n".join(lines).encode())
    last_variant = load_study(str(path)).expand_variants()[-1]
    assert (last_variant.name, last_variant.reference) == ("b hidden=8", "a hidden=8")
    assert last_variant.settings == {"hops": 1, "pos": False, "hidden": 8}


@pytest.mark.parametrize(
    ("study_text", "expected_message"),
    [
        ("[grid]\nhops = [1, 2, 0]", "hops: Input should be greater than 0"),
        ("[variants]\na = {}\nb = {hop = 1}", "did you mean 'hops'"),
        ("[varients]", "did you mean 'variants'"),
        ("reference = 'ful'\n[variants]\nfull = {}", "did you mean 'full'"),
        ("[grid]\nhops = []", "at least 1 item"),
        ("[grid]\nhops = [1, 1]", "same name"),
        ("[variants]\na = {hops = 1}\n[grid]\nhops = [2]", "both by the grid and by variant"),
        ("[variants]\na = {reader = 'mpm'}", "omit --reader"),
        ("[grid]\nhidden = [4]", "varies that setting itself"),
        ("[grid\n", "line 1"),
        ("[tune.space]\nhops = {low = 1.0, high = 3.0}", "valid integer"),
        ("[tune.space]\ndropout = {low = 0, high = 0.5, log = true}", "above 0 with log"),
        pytest.param(OVERSIZED_GRID, "more than the limit", id="oversized grid"),
    ],
)
def test_invalid_study_is_rejected_before_data_is_read(
    study_text, expected_message, run_tiny_study, store
):
    Path("study.toml").write_text(study_text)
    with pytest.raises(UserError, match=expected_message):
        run_tiny_study("study.toml", reader="smarnet", dataset="missing.json")
    assert not store.search_runs(None)


def test_all_readers_skips_those_that_lack_a_setting_of_the_study(tmp_path, caplog):
    path = tmp_path / "study.toml"
    path.write_text("[grid]\nperspectives = [2]")
    study = validate_study(Request(study=str(path), reader="all"))
    assert [plugin.name for plugin in study.plugins] == ["mpm", "mpm-attention", "mpm-plain"]
    assert "Skipped: smarnet: unknown setting 'perspectives'" in caplog.text


@pytest.mark.parametrize("header", ["", "reference = 'full'"])
def test_default_comparison_changes_one_thing(header, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(
        f"{header}\n[variants]\nfull = {{}}\n'no align' = {{self_alignment = false}}\n"
        "[grid]\nhidden = [16, 32]\nhops = [1, 2, 3]"
    )
    variants = {variant.name: variant for variant in load_study(str(path)).expand_variants()}
    first_variant, *other_variants = variants.values()
    assert first_variant.reference is None
    assert variants["no align hidden=32 hops=3"].reference == "full hidden=32 hops=3"
    for variant in other_variants:
        reference_settings = variants[variant.reference].settings
        assert len(variant.settings.items() - reference_settings.items()) == 1


def test_reference_at_a_grid_point_applies_to_every_variant():
    references = [variant.reference for variant in load_study("hops").expand_variants()]
    assert references == ["hops=2", None, "hops=2", "hops=2"]
