import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from synthetic import picture, save

import rgdask
from rgdask.cli import main
from rgdask.report import findings, plots
from rgdask.report.page import write_report
from rgdask.report.summary import summarize

HOSTILE = "<img src=x onerror=alert(1)> [bold]$x^{ &.png"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for seed, name in enumerate(["city/a.png", "city/b.png", "<b>woods/c.png", "<b>woods/" + HOSTILE]):
        save(folder / "in" / name, picture(seed))
    save(folder / "in/city" / HOSTILE, np.zeros((50, 50), "u1"))
    config = {
        "corpus": {"kind": "images", "source": folder / "in"},
        "patches": {"sizes": [3, 5]},
        "pairs": {"lags": [1, 4, 16]},
    }
    rgdask.run_study(config | {"fit": "item", "output": folder / "out.zarr"}, quiet=True)
    return folder


@pytest.fixture(scope="module")
def result(folder):
    return rgdask.open_result(folder / "out.zarr")


def test_means_and_intervals_are_students(result):
    values = result["patches"]["delta_i"].sel(patch_size=5).dropna("item")
    gain = values.sel(transform="rg") - values.sel(transform="pca")
    for group, own in (("(all)", gain), ("city", gain[gain["group"] == "city"])):
        cell = result["summary/patches"].to_dataset().sel(group=group, patch_size=5, transform="rg")
        interval = stats.ttest_1samp(own, 0).confidence_interval()
        assert [cell["gain"] - cell["gain_interval"], cell["gain"] + cell["gain_interval"]] == pytest.approx(interval)
    assert (
        f"RG removes on average {float(gain.mean()):.3f} bits per component more than PCA at 5×5"
        in findings.headline(result)
    )


def test_the_report_is_redrawn_from_the_store_alone(folder, tmp_path, capsys):
    shutil.copytree(folder / "out.zarr", tmp_path / "out.zarr")
    assert main(["report", str(tmp_path / "out.zarr")]) == 0
    assert "gain over PCA" in capsys.readouterr().out
    assert (tmp_path / "out.html").read_bytes() == (folder / "out.html").read_bytes()
    assert len(list(tmp_path.glob("out.figures/*.pdf"))) == 10


def test_plots_draw_the_stored_numbers_on_the_users_axes(result):
    lags, scatter = Figure().subplots(2)
    assert plots.mi_by_lag(result, lags) is lags
    np.testing.assert_allclose(lags.lines[3].get_ydata(), result["pairs"]["mi"].sel(transform="rg").mean("item"))
    plots.delta_i_against_pca(result, scatter, size=3)
    np.testing.assert_array_equal(
        scatter.lines[0].get_ydata(), result["patches"]["delta_i"].sel(patch_size=3, transform="ica")
    )
    for line in plots.radial_density(result, Figure().subplots(), size=3).lines:
        assert np.trapezoid(line.get_ydata(), np.log(line.get_xdata())) == pytest.approx(1, abs=0.01)


def test_the_kurtosis_check_tells_elliptical_data(result):
    data, spherical, factorial = (
        result["diagnostics/patches"]["kurtosis"].sel(patch_size=5).median(["fit", "projection"]).values
    )
    assert data == pytest.approx(spherical, rel=0.1)
    assert factorial < 0.7 * data


@pytest.mark.slow
def test_the_page_stays_small_with_100_000_items(result, tmp_path, rng):
    large, picks = result.copy(), np.append(np.arange(5), rng.integers(5, size=99_995))
    names = np.array([*result["corpus"]["item"].values, *(f"{at % 500}/{at}.png" for at in range(99_995))], object)
    for name in ("corpus", "patches", "pairs"):
        own = (
            result[name]
            .to_dataset()
            .isel(item=picks)
            .assign_coords(item=names, group=("item", [n.split("/")[0] for n in names]))
        )
        large[name] = own
        if name != "corpus":
            large[f"summary/{name}"] = summarize(own)
    write_report(large, str(tmp_path / "large.zarr"))
    page = (tmp_path / "large.html").read_text()
    assert " of 100,000 images" in page
    assert len(page) < 2_000_000


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_names_stay_text_and_no_request_leaves(folder):
    from playwright.sync_api import sync_playwright

    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((folder / "out.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [(folder / "out.html").as_uri()]
        assert complaints == []
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 10
        assert f"city/{HOSTILE}" in page.inner_text("body")
