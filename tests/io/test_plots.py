from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from causalcli.commands.orient.plot import pair_picture
from causalcli.errors import InputError
from causalcli.io import plots
from causalcli.results import Edge

RNG = np.random.default_rng(0)
DOSE = RNG.uniform(0, 40, 400)
RESPONSE = 1000 + np.abs(DOSE - 20) + 3 * RNG.normal(size=400)
NAMES = "$dose^$", "<b>&\x01血"
FORWARD = Edge(*NAMES, oriented_by="additive-noise", verdict="forward", confidence=0.95)
PICTURE = pair_picture(np.c_[DOSE, RESPONSE], NAMES, FORWARD, "auto", RNG)


def texts(picture):
    return set(ElementTree.fromstring(plots.draw(picture, "svg")).itertext())


@pytest.mark.parametrize("model", ["additive-noise", "location-scale", "post-nonlinear"])
def test_the_fit_is_in_the_units_of_the_data(model):
    way = pair_picture(np.c_[DOSE, RESPONSE.round()], NAMES, replace(FORWARD, oriented_by=model), "auto", RNG).forward
    assert np.abs(way.curve - 1000 - np.abs(way.cause - 20)).mean() < 1
    assert np.mean((way.low < way.effect) & (way.effect < way.high)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("format", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_the_same_bytes_twice(format, start, monkeypatch):
    first = plots.draw(PICTURE, format)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    assert first.startswith(start)
    assert plots.draw(PICTURE, format) == first


def test_names_stay_text_and_the_verdict_is_stated():
    assert PICTURE.verdict == "forward"
    assert "$dose^$ → <b>& 血" in texts(PICTURE)
    assert "Cannot tell: neither direction fits" in texts(replace(PICTURE, verdict="neither"))


def test_refusals_name_the_fix(monkeypatch):
    with pytest.raises(InputError, match="png, svg, pdf"):
        plots.draw(PICTURE, "bmp")
    with pytest.raises(InputError, match="10 rows"):
        pair_picture(np.c_[DOSE, RESPONSE][:5], NAMES, FORWARD, "auto", RNG)
    monkeypatch.setattr(plots, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .*matplotlib"):
        plots.draw(PICTURE, "png")
