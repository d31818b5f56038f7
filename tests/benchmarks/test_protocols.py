import json

import pandas as pd
import pytest

from benchmarks import metrics
from benchmarks.baselines import FOLDER
from benchmarks.data.cases import read_cases
from benchmarks.data.subjects import Material
from benchmarks.pipeline.refresh import refreshed
from benchmarks.protocol import validated
from benchmarks.protocol_files import built_in, load_protocol
from benchmarks.protocol_tables import checked
from ctsim import InputError
from denoisers.registry import BUILT_IN
from reports.results.format import Results, read_results
from reports.results.schema import PERFUSION, SCORES
from tests.benchmarks.runs import (
    config_of,
    fingerprint_of,
    runner_on,
    written,
)


@pytest.mark.parametrize("name", built_in())
def test_shipped_protocols_are_valid(name):
    protocol = load_protocol(name)
    assert json.dumps(checked(protocol, load_protocol("quick")).model_dump()) == json.dumps(protocol.model_dump())
    assert protocol.name == name
    assert set(protocol.methods) <= set(BUILT_IN)


def test_the_baselines_are_not_stale():
    name = "quick"
    results = read_results(FOLDER / name)
    assert results.run["fingerprint"] == fingerprint_of(name), "run python -m benchmarks.baselines"
    assert validated(results.run["protocol"]) == load_protocol(name)
    assert set(BUILT_IN) <= {*results.frames["scores"].method, *results.frames["perfusion"].method}
    assert {path.suffix for path in (FOLDER / name).iterdir()} == {".csv", ".json"}


@pytest.mark.slow
def test_golden_ldct_scores(cache, device):
    """If this fails, the physics has changed: raise SIMULATION_VERSION and make the baselines again."""
    name = "quick"
    shipped = read_results(FOLDER / name).frames
    inputs = pd.concat([shipped["scores"], shipped["perfusion"]]).query("method == 'ldct'")
    golden = inputs.groupby(["subject", "dose"]).psnr.mean()
    config = config_of(protocol=name, device=device)
    cohort = config.conditions(None)[0].test
    with runner_on(cache) as runner:
        for subject in cohort.having("test", Material.STILL)[:3] + cohort.having("test", Material.SERIES)[:1]:
            job = config.job_factory().prepared(cohort, subject, 0.1)
            runner.run([job])
            (case,) = read_cases(runner.folder(job))
            for dose in (0.5, 0.05):
                scores = metrics.score(case.scored(dose), case.scored("reference"), case.info.window)
                assert scores["psnr"] == pytest.approx(golden[subject.name, dose], abs=0.02)


def test_the_fingerprint_covers_the_test_and_not_the_training(tmp_path):
    same = ["[training]\npixels = 5", "[phantoms]\ntrain = 2", "doses = [0.3]", "[settings.redcnn]\nwidth = 4"]
    other = [
        "[scanner]\nviews = 360",
        "[phantoms]\ntest = 7",
        "[scoring]\nwindow = [0, 80]",
        "seed = 'x'",
        "[perfusion]\nframes = 20",
    ]
    assert {fingerprint_of(written(tmp_path, text)) for text in same} == {fingerprint_of("quick")}
    assert len({fingerprint_of(written(tmp_path, text)) for text in [same[0], *other]}) == 1 + len(other)


def test_a_protocol_as_editors_save_it(tmp_path):
    plain = load_protocol(written(tmp_path, 'extends = "standard"\n[scanner]\nviews = 360\n'))
    assert load_protocol(written(tmp_path, '\ufeffExtends = "Standard"\r\n\r\n[Scanner]\r\nVIEWS = 360')) == plain
    assert plain.scanner["views"] == 360
    assert plain.phantoms.test == 18


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dosis = [0.1]", "unknown key 'dosis'. Did you mean 'doses'"),
        ("[training]\npixel = 5", "Did you mean 'pixels'"),
        ("[scanner]\nveiws = 5", "Did you mean 'views'"),
        ("[scanner]\nkernel = 'han'", "Did you mean 'hann'"),
        ("[settings.redcnn.recipe]\nrat = 1", "Did you mean 'rate'"),
        ("doses = [10]", "doses.*less than or equal to 1"),
        ("format_version = 2", "upgrade"),
        ("extends = 'mine.toml'", "extends itself"),
        ("doses = [", "not valid TOML"),
        ("", "is empty"),
        ("scanner.views = '360'", "views.*valid integer"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
        load_protocol(written(tmp_path, text))


def test_refreshing_a_method_replaces_its_rows_alone_and_says_so():
    shipped = read_results(FOLDER / "quick")

    def moved(ldct_db):
        frames = {
            name: frame.assign(psnr=frame.psnr + frame.method.eq("ldct").map({True: ldct_db, False: 1}))
            for name, frame in shipped.frames.items()
            if name in ("scores", "perfusion")
        }
        return Results(shipped.record.model_copy(update={"command": "again"}), shipped.frames | frames, [])

    result = refreshed(shipped, moved(0.01), ["dfr"])
    for schema in (SCORES, PERFUSION):
        before, after = (one.rows(schema).set_index(list(schema.key)).psnr for one in (shipped, result))
        gain = (after - before).groupby("method").mean()
        assert len(after) == len(before)
        assert gain["dfr"] == pytest.approx(1)
        assert not gain.drop("dfr").any()
    assert result.run["refreshed"]["dfr"]["command"] == "again" != result.run["command"]
    with pytest.raises(InputError, match="every method must be run again"):
        refreshed(shipped, moved(0.1), ["dfr"])
