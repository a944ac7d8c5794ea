"""Answers as pages."""

import shutil

from rca.app.pages.ask import blocks
from rca.questions.layout import Listing
from rca.simulate import shops
from tests.app.conftest import settled


def test_a_name_with_two_spaces_stays_in_one_cell():
    _, section = blocks(["It differs.", Listing("Readings", [["zone  2", "180", ""], ["fan  B", "12", ""]])])
    assert section.blocks[0].rows == [("zone  2", "180"), ("fan  B", "12")]


def test_a_units_curves_are_charts_and_not_letters(served, client, user):
    folder = shops.simulate("gears", "dip").write(served.folder / "gears").parent
    try:
        page = settled(client, address := "/plants/gears/ask/unit?serial=U10100").text
        assert "outside the band in" in page and "X: outside it" not in page
        user.open(address)
        assert {"U10100", "Middle 90% of the good units"} <= {trace["name"] for trace in user.traces}
    finally:
        shutil.rmtree(folder)
