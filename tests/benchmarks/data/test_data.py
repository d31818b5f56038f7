import shutil

import numpy as np
import pytest

import benchmarks
import ctsim
from benchmarks import metrics
from benchmarks.data.fingerprint import fingerprint
from benchmarks.protocol_files import load_protocol
from ctsim import InputError
from tests.benchmarks.runs import (
    conditions_of,
    results_of,
    roles,
    table,
)
from tests.conftest import ROOT
from tests.dicom_files import SECRETS, body, pair, with_noise, write_series

MAYO = ("L067", "L096", "L333", "L506")


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collection")
    for seed in range(3):
        write_series(folder / f"{SECRETS[0]}{seed}", *body(seed), PatientID=f"{SECRETS[1]}-{seed}")
    for seed in (3, 4):  # unrelated slices of one subject, at one position
        write_series(folder / "loose", *body(seed, 1), name=f"{seed}", PatientID=SECRETS[1], SeriesInstanceUID="1.7")
    hu, pixel = body(5)
    ctsim.save(ctsim.Scan(hu, (3, pixel, pixel)), folder / f"{SECRETS[0]}.nii.gz")
    return folder


@pytest.mark.slow
def test_a_collection_is_split_by_patient_and_stays_anonymous(cli, collection, tiny, cache, tmp_path):
    done = cli(
        "benchmarks.run",
        "--protocol",
        tiny,
        "--dose",
        0.1,
        "--data",
        collection,
        "--cache",
        cache,
        "--out",
        tmp_path / "out",
        "--methods",
        "redcnn",
    )
    assert "5 subject(s), 18 slices" in done.stderr
    assert "Patient scans" in done.stdout
    assert not (tmp_path / "out/perfusion.csv").exists()
    for file in (path for path in (tmp_path / "out").rglob("*") if path.is_file()):
        assert not any(
            secret.encode() in file.read_bytes() + str(file).encode() for secret in (*SECRETS, str(collection))
        )
    moved = shutil.copytree(collection, tmp_path / "moved")
    (moved / "loose").rename(moved / "a")
    first, second = (conditions_of(cache, protocol=tiny, data=one) for one in (collection, moved))
    assert roles(first[0]) == roles(second[0])
    assert fingerprint(first) == fingerprint(second)


def test_unusable_collections_are_refused(collection, tiny, cache, tmp_path):
    folder = shutil.copytree(collection, tmp_path / "data")
    for options, message in (
        ({"data": folder / "loose"}, "too few subjects"),
        ({"data": folder, "test_data": collection}, "which models are trained on"),
    ):
        with pytest.raises(InputError, match=message):
            conditions_of(cache, protocol=tiny, **options)
    with pytest.raises(InputError, match="perfusion study needs time series"):
        results_of(cache, protocol=tiny, data=folder, study="perfusion")
    ctsim.save(ctsim.load(folder / f"{SECRETS[0]}0"), folder / "copy.nii")
    with pytest.raises(InputError, match="hold the same slice"):
        conditions_of(cache, protocol=tiny, data=folder)
    (folder / "copy.nii").write_bytes((folder / "copy.nii").read_bytes()[:-4] + np.float32("nan").tobytes())
    with pytest.raises(InputError, match=r"copy\.nii: .*NaN"):
        conditions_of(cache, protocol=tiny, data=folder)


@pytest.mark.slow
def test_other_test_data_even_one_subject(collection, tiny, cache):
    for path, subjects in ((collection / "loose", 1), (collection, 5)):
        results = results_of(cache, protocol=tiny, dose=0.1, methods=["redcnn"], test_data=path)
        assert results.frames["scores"].query("condition == 'test-data'").subject.nunique() == subjects
        assert np.isfinite(table(results, "robustness_shift").rows[-1]["test-data: loss, dB"].value) == (subjects > 1)
        assert ("too few" in table(results, "ranking_10pct").legend) == (subjects == 1)


@pytest.mark.parametrize("box", [False, True])
def test_mayo_as_downloaded(tmp_path, cache, box):
    for seed, case in enumerate(MAYO):
        full, low, pixel = pair(seed)
        for thickness, kernel in ((3, "B30f"), (1, "B30f"), (3, "D45f"))[: 2 + box]:
            for dose, code, hu in (("full", "FD", full), ("quarter", "QD", low[1:])):
                name = f"{dose}_{thickness}mm"
                folder = tmp_path / (
                    f"Training_Image_Data/{thickness}mm {kernel[:3]}/{name}/{case}/{name}" if box else f"{case}/{name}"
                )
                tags = {"PatientID": "Anonymous", "SliceThickness": thickness, "ConvolutionKernel": kernel}
                write_series(
                    folder,
                    hu + 50 * ((thickness, kernel) != (3, "B30f")),
                    pixel,
                    f"{case}_{code}_{thickness}_1.CT.0001.{{n}}.IMA",
                    3.0 * (4 - len(hu)),
                    **tags,
                )
        (tmp_path / case / "full_DICOM-CT-PD").mkdir(parents=True)
        (tmp_path / case / "full_DICOM-CT-PD/1.dcm").write_text("projections")
    results = results_of(cache, protocol="mayo-l506", data=tmp_path, methods=[f"{ROOT}/examples/methods.py:median"])
    ldct, blurred = (results.frames["scores"].query("method == @name") for name in ("ldct", "median"))
    assert list(ldct.subject) == ["L506"] * 3
    assert results.run["data"]["reference"] == "shared"
    assert blurred.keep.iloc[0] > 0
    assert ldct.redcnn_psnr.mean() == pytest.approx(metrics.score(low[1:], full[1:], convention="redcnn")["psnr"])
    assert table(results, "ldct-benchmark_25pct").rows


def test_tcia_as_downloaded(tmp_path, cache, tiny):
    cases = ["C002", "C004", "C012", "L004", "L006", "L014", "L020"]
    for seed, case in enumerate(cases):
        full, low, pixel = pair(seed, 2)
        study = tmp_path / f"manifest-1/LDCT-and-Projection-data/{case}/12-23-2021-NA-NA-62464"
        write_series(
            study / ("1.000000-Full Dose Images-1" if seed % 2 else "302.000000-Full dose images-1"),
            full,
            pixel,
            "1-0{n}.dcm",
        )
        write_series(study / "1.000000-Full dose projections-3", full, pixel)
        if case != "L020":
            write_series(study / "1.000000-Low Dose Images-2", low, pixel, "1-0{n}.dcm")
    scores = benchmarks.evaluate("ldct", [0.25, 0.1], protocol=tiny, data=tmp_path, cache=cache)
    assert scores.groupby("dose").subject.agg(lambda names: "".join({name[0] for name in names})).to_dict() == {
        0.1: "C",
        0.25: "L",
    }
    assert sorted(roles(conditions_of(cache, protocol=tiny, data=tmp_path)[0])) == cases[:-1]
    split = load_protocol("ldct-benchmark").data
    assert (len(set(split.train)), len(set(split.validation)), len(set(split.test))) == (105, 30, 15)
    with pytest.raises(InputError, match="lacks the protocol's test subject"):
        conditions_of(cache, protocol="ldct-benchmark", data=tmp_path)
    halved = benchmarks.evaluate("ldct", 0.5, protocol=tiny, data=tmp_path, cache=cache).query("method == 'ldct'")
    assert halved.subject.nunique() == 2
    assert 7 < halved.rmse.mean() < 16


def test_piglet_as_downloaded(tmp_path, cache, tiny):
    clean, pixel = body(0, 24, noise=0)
    for number, (described, sd) in enumerate(
        (("FBP FULL 0.625mm", 8), ("50% FBP", 12), ("ASIR FULL", 3), ("FBP 10% 5 mm", 25))
    ):
        write_series(
            tmp_path / f"DICOM/PA0/ST0/SE{number}",
            with_noise(clean, sd, 1),
            pixel,
            "IM{n}",
            SeriesDescription=described,
        )
    results = results_of(cache, protocol=tiny, data=tmp_path, methods=["ldct"])
    errors = results.frames["scores"].query("method == 'ldct'").groupby("dose").rmse.mean()
    np.testing.assert_allclose(errors[[0.5, 0.1]], np.hypot(8, [12, 25]), rtol=0.05)
    assert "stand in for subjects" in table(results, "ranking_10pct").legend
    assert "[" not in str(table(results, "ranking_10pct").rows[0]["PSNR, dB"])
    assert (
        sum(
            volume.slices
            for subject in conditions_of(cache, protocol=tiny, data=tmp_path)[0].test.subjects
            for volume in subject.volumes
        )
        == 24 - 5
    )
    with pytest.raises(InputError, match=r"no test subject has images at the dose 0\.25"):
        results_of(cache, protocol=tiny, data=tmp_path, methods=["ldct"], dose=0.25)


def test_a_manifest(tmp_path, cache, tiny):
    names = ["007", "=B1", "NA"]
    for seed in range(3):
        full, low, pixel = pair(seed)
        write_series(tmp_path / f"f{seed}", full, pixel)
        if seed:
            ctsim.save(ctsim.Scan(low, (3, pixel, pixel)), tmp_path / f"l{seed}.nii")
        else:
            write_series(tmp_path / "l0.nii.d", low, pixel)
    rows = [
        [name, f"f{n}", f"l{n}.nii" + ".d" * (n == 0), "0.1", role]
        for n, (name, role) in enumerate(zip(names, ("train", "test", "validation"), strict=True))
    ]
    plain = "\n".join(map(",".join, [["subject", "full", "low", "dose", "role"], *rows]))
    found = []
    for text in (
        plain,
        "\ufeff"
        + plain.replace(",", ";")
        .replace("0.1", "10%")
        .replace("subject", "Subject")
        .replace("test", "Test")
        .replace("\n", "\r\n;;;;\r\n"),
    ):
        (tmp_path / "pairs.csv").write_bytes(text.encode())
        found.append(conditions_of(cache, protocol=tiny, data=tmp_path / "pairs.csv"))
    assert fingerprint(found[0]) == fingerprint(found[1])
    assert roles(found[1][0])["=B1"] == "test"
    assert found[0][0].test.reference == "shared"
    results = results_of(
        cache,
        protocol=tiny,
        data=tmp_path / "pairs.csv",
        dose=0.1,
        methods=[f"{ROOT}/examples/projections.py:adaptive_filter"],
    )
    assert set(results.frames["scores"].subject) == {"=B1"}
    assert "needs projections" in str(results.run["skipped"])
    for old, new, message in (
        ("0.1", "10", "line 2: .*between 0 and 1"),
        ("l1.nii", "l2.nii", "l2.nii: "),
        ("f1", "f9", "line 3: .*no such"),
        ("dose", "dos", "Did you mean 'dose'"),
    ):
        (tmp_path / "pairs.csv").write_text(plain.replace(old, new))
        with pytest.raises(InputError, match=message):
            conditions_of(cache, protocol=tiny, data=tmp_path / "pairs.csv")


@pytest.mark.slow
def test_users_series_with_reduce_dose(tmp_path, cache, tiny):
    from tests.perfusion.test_analysis import scanned

    for seed in range(3):
        ctsim.save(scanned(seed)[2], tmp_path / "data" / (f"{seed}.nii.gz" if seed else "dicom"))
    (tmp_path / "p.toml").write_text(f"extends = '{tiny}'\ndata.acquisition = 'reduce-dose'")
    results = results_of(cache, protocol=tmp_path / "p.toml", data=tmp_path / "data", dose=0.5, methods=["tips"])
    maps = results.frames["perfusion"].set_index("method")
    assert set(maps.reference) == {"normal-dose"}
    assert maps.noise_hu.ldct == pytest.approx(2**0.5 * maps.noise_hu["normal-dose"], rel=0.15)
    assert {"ldct", "gaussian", "tips"} == set(results.frames["scores"].method)
