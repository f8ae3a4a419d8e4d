"""The HTML report, in headless Chromium."""

import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

import ttrt
from support import normal
from ttrt.builder import tensor_type
from ttrt_cli.main import cli

CHROMIUM = shutil.which("chromium")
HOSTILE = "</script><!--<img src=x onerror=alert(1)>$script"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report offline. It must raise no error or dialog, and ask for no other file."""
    page = browser.new_page(offline=True, viewport={"width": 1366, "height": 768})
    path, events = tmp_path / "report.html", []
    for kind in ("pageerror", "console", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: events.append(request.url))

    def open_report(*arguments, address="", **parts):
        if arguments:
            ttrt.write_report(path, *arguments, **parts)
        page.goto("about:blank")
        page.goto(path.as_uri() + address)
        return page

    yield open_report
    page.close()
    assert {str(event).partition("#")[0] for event in events} == {path.as_uri()}


class Fault(ttrt.Hook):
    def after_op(self, event):
        if event.op.name == "tanh":
            first, second = event.results[0].shards()
            event.replace_result([first, 2 * second])


def test_a_long_program_can_be_read_sorted_and_filtered(show):
    b = ttrt.Builder((1, 2))
    x = b.input((2, 2))
    for step in range(600):
        name, location = ("tanh", HOSTILE) if step == 500 else ("neg", f"layer_{step // 100:02}")
        x = b.op(name, x, location=location)
    b.output(x)
    binary = b.build()
    found = ttrt.compare_ops(binary, [normal(2, 2)], hooks=[Fault()])
    page = show(HOSTILE, found, memory=ttrt.profile_memory(ttrt.open_mesh((1, 2)), binary))
    rows, steps = page.locator("#viewport tbody tr"), page.locator("#viewport td:first-child")

    expect(page.locator("#status")).to_have_text("FAIL")
    expect(page.locator("#findings")).to_contain_text("tanh (program main, op 500), device 1")
    expect(page.locator("#viewport .selected")).to_contain_text("adds error")
    for place in ("h1", "#findings", "#detail", "#viewport .selected"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    assert page.locator("img").count() == 0 and rows.count() < 50
    painted = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
    assert [canvas.evaluate(painted) for canvas in page.locator("canvas").all()] == [True] * 3

    page.get_by_role("button", name="#", exact=False).last.click()
    expect(steps.first).to_have_text("599")
    page.get_by_role("button", name="Own").click()
    expect(steps.first).to_have_text("500")
    page.fill("#search", "NEG layer_03")
    expect(page.locator("#count")).to_have_text("100 of 600 results")
    page.fill("#search", "")
    page.check("#failing")
    expect(page.locator("#count")).to_have_text("100 of 600 results")
    page.select_option("#device", label="device 0")
    expect(rows).to_have_count(0)

    box = page.locator("#map").bounding_box()
    page.locator("#map").click(position={"x": box["width"] / 2, "y": 4})
    expect(page.locator("#detail h3")).to_contain_text("neg (program main, op 2")


def test_a_report_of_nothing_is_not_a_pass(show):
    expect(show("empty").locator("#status")).to_have_text("NOT COMPARED")


@pytest.fixture(scope="module")
def spoiled():
    """Op 120, which gives result 60, is wrong on device 1."""
    b = ttrt.Builder((1, 2))
    x = b.input((4, 8))
    for step in range(100):
        y = b.op("tanh" if step == 60 else "neg", x, location=f"/src/model.py:{step + 1}")
        b.add("deallocate", x)
        x = y
    b.output(x)
    return ttrt.compare_ops(b.build(), [normal(4, 8)], hooks=[Fault()])


def test_the_address_holds_the_selection_and_the_keyboard_moves_it(show, spoiled):
    def press(*keys, step, device):
        for key in keys:
            page.keyboard.press(key)
        expect(page).to_have_url(re.compile(f"#step={step}&device={device}$"))

    page = show("m", spoiled)
    press(step=60, device=1)
    press("k", "k", "h", step=58, device=0)
    press("n", step=60, device=1)
    press("/", *"#7", "Enter", step=7, device=0)
    page.locator("#detail a").focus()  # Its operand.
    press("Enter", step=6, device=0)
    page.locator("#map").focus()
    press("ArrowDown", "ArrowRight", step=7, device=1)
    page.locator("#viewport").focus()
    press("End", "ArrowUp", step=98, device=1)

    page = show(address="#step=91&device=0")
    expect(page.locator("#detail")).to_contain_text("#91 neg (program main, op 182)")
    expect(page.locator("#detail")).to_contain_text("Device 0")
    expect(page.locator("#viewport .selected")).to_contain_text("exact")


def test_the_filter_finds_what_the_page_and_the_terminal_print(show, spoiled):
    page = show("m", spoiled)
    names = ["#60", "op 120", "model.py:61", "op 120 (tanh) at model.py:61", "the cause"]
    for name in [*names, page.locator("#findings a").inner_text()]:
        page.fill("#search", name)
        assert page.locator("#viewport td:first-child").all_inner_texts() == ["60"], name


def test_a_rows_figures_are_one_devices_and_its_details_stay_in_view(show, spoiled):
    page = show("m", spoiled)
    assert spoiled.rows[60].own[0].passed and not spoiled.rows[60].own[1].passed
    for device, standing in ((1, "adds error"), (0, "ok")):
        page.select_option("#device", label=f"device {device}")
        page.fill("#search", "#60")
        cells = page.locator("#viewport td").all_inner_texts()
        verdict = spoiled.rows[60].accumulated[device]
        assert cells[2:4] == [standing, str(device)]
        assert float(cells[5].strip("×")) == pytest.approx(verdict.severity, rel=0.05)  # noqa: RUF001
    page.fill("#search", "")
    page.locator("#viewport tbody tr").last.click()
    assert page.evaluate("scrollY") > 0
    for part in ("#detail h3", "#detail .operands", "#keys"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1366

    paper = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
    assert min(page.evaluate(paper)) > 200
    page.emulate_media(color_scheme="dark")
    assert max(page.evaluate(paper)) < 50


@pytest.mark.parametrize(
    ("flags", "status", "lead"),
    [
        ("--compare", "PASS", "the outputs are within their limits"),
        ("--compare --check-memory-leak", "FAIL", "memory leak"),
        ("--compare --expected want.npy", "FAIL", "the inputs were generated"),
        ("--compare --inputs absent", "FAIL", "absent: No such file"),
    ],
)
def test_the_page_has_the_commands_verdict_time_and_words(
    show, tmp_path, monkeypatch, flags, status, lead
):
    monkeypatch.chdir(tmp_path)
    b = ttrt.Builder()
    prepare = b.function("prepare")
    prepare.output(prepare.op("abs", prepare.input((4, 8))))
    b.output(b.op("neg", b.op("neg", *b.load_cached(prepare, b.input((4, 8), name="pixels")))))
    b.save("m.ttnn")
    np.save("want.npy", normal(4, 8))
    words = f"run m.ttnn {flags} --report report.html"
    assert (CliRunner().invoke(cli, words).exit_code == 0) == (status == "PASS")

    page = show(address="#step=0&device=0")
    expect(page.locator("#status")).to_have_text(status)
    expect(page.locator("#findings h2")).to_contain_text(lead)
    expect(page.locator("#origin code")).to_have_text(f"ttrt {words}")
    written = datetime.fromisoformat(page.locator("#origin time").get_attribute("datetime"))
    assert abs(datetime.now(UTC) - written).total_seconds() < 600
    if "absent" not in flags:
        expect(page.locator("#detail .operands")).to_contain_text("input 0 (pixels)")


def column(page, at=1):
    return page.locator(f"#viewport td:nth-child({at})").all_inner_texts()


def test_the_worst_device_is_the_causes_again_after_a_healthy_one(show, spoiled):
    page = show("m", spoiled)
    for label, standing in (("device 0", "ok"), ("worst device", "adds error")):
        page.select_option("#device", label=label)
        page.fill("#search", "#60")
        assert column(page, 3) == [standing]
    expect(page.locator("#detail")).to_contain_text("Device 1")


def test_sorting_by_own_error_finds_the_worst_on_any_device(show):
    class Faults(ttrt.Hook):
        """Device 0 carries a large error to the last op, whose own error is on device 1."""

        def after_op(self, event):
            first, second = event.results[0].shards()
            scales = {0: (1.5, 1), 2: (1, float("nan"))}.get(event.op.index, (1, 1))
            event.replace_result([first * scales[0], second * scales[1]])

    b = ttrt.Builder((1, 2))
    b.output(b.op("tanh", b.op("neg", b.op("tanh", b.input((4, 8))))))
    page = show("m", ttrt.compare_ops(b.build(), [normal(4, 8)], hooks=[Faults()]))
    page.get_by_role("button", name="Own").click()
    assert (column(page), column(page, 4)[:2]) == (["2", "0", "1"], ["1", "0"])
    assert column(page, 5)[0] == "NaN/Inf"


def test_the_table_fits_a_narrow_window(show, spoiled):
    page = show("m", spoiled)
    page.set_viewport_size({"width": 1024, "height": 768})
    for part in ("html", "#viewport", "#outputs"):
        assert page.locator(part).evaluate("e => e.scrollWidth <= e.clientWidth"), part
    assert page.locator("#viewport th", has_text="Source").bounding_box()["width"] > 80


@pytest.fixture
def report(show, cli):
    def write(*words, status):
        said = cli(*words, "--report", "report.html", status=status).stdout
        return show(), " ".join(said.split())

    return write


TTIR = """func.func @main(%x: tensor<4x8xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %66 = "ttir.remainder"(%x, %y) : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32> loc("phase.py":11:4)
  return %66 : tensor<4x8xf32>
}"""  # noqa: E501


def test_a_miscompile_shows_both_ops_and_how_to_cut_it_out(report, cli):
    """TTIR's remainder has the sign of the dividend, and TTNN's that of the divisor."""
    b = ttrt.Builder()
    b.output(b.op("remainder", b.input((4, 8)), b.input((4, 8)), location="phase.py:11"))
    b.save("m.ttnn")
    Path("m.mlir").write_text(TTIR)
    np.savez("in.npz", input_0=normal(4, 8), input_1=np.full((4, 8), 0.5, "f"))
    page, said = report("run", "m.ttnn", "--source", "m.mlir", "--inputs", "in.npz", status=42)
    theirs, ours = page.locator("#cause .sides > div").all()
    expect(theirs).to_contain_text(re.compile(r"phase\.py:11.*ttir\.remainder"))
    expect(ours).to_contain_text("ttnn.remainder")
    expect(page.locator("body")).not_to_contain_text("it would pass with", use_inner_text=True)
    command = page.locator("#cause .command").inner_text()
    assert command in said and "wrote cut.ttnn" in cli(*command.split()[1:]).stdout
    assert page.locator("#outputs td.wide").last.inner_text().split(";")[0] in said
    for name, found in (("ttnn.remainder", 1), ("%66", 1), ("%6", 0)):
        page.fill("#search", name)
        assert len(column(page)) == found, name


def test_a_diff_leads_with_the_op_where_the_builds_part(report):
    for path, ops in (
        ("a.ttnn", ["neg", "neg", "abs", "tanh", "neg"]),
        ("b.ttnn", ["abs", "sin", "neg"]),
    ):
        b = ttrt.Builder()
        x = b.input((4, 8))
        for at, name in enumerate(ops, -len(ops)):
            x = b.op(name, x, location=f"model.py:{10 + at}")
        b.output(x)
        b.save(path)
    page, _ = report("diff", "a.ttnn", "b.ttnn", status=42)
    expect(page.locator("#findings h2")).to_contain_text("the builds first part at op 1 (sin)")
    expect(page.locator("#viewport .selected")).to_contain_text("sin")
    expect(page.locator("#detail")).to_contain_text("(op 3)")
    page.fill("#search", "op 3")  # Its partner's number.
    assert column(page) == ["1"]


def test_the_peak_is_in_view_and_an_op_lists_what_is_live(report):
    b = ttrt.Builder()
    weights = [b.input((32, 32), name=f"layers.{n}.weight") for n in range(3)]
    x = b.op("add", *weights[:2])
    y = b.op("to_memory_config", x, out=tensor_type((32, 32), place="l1"))
    b.output(b.op("add", y, weights[2]))
    b.save("m.ttnn")
    page, _ = report("run", "m.ttnn", "--compare", status=0)
    for name in ("DRAM", "L1"):
        expect(page.locator("#peaks a", has_text=f"peak {name}")).to_be_in_viewport(ratio=1)
    page.locator("#viewport tbody tr").first.click()
    for part in ("#detail", "#live"):  # Each takes a tile of 4 KiB in each of 12 banks.
        expect(page.locator(part)).to_contain_text(
            re.compile(r"3 . layers\.\*\.weight.*144\.00 KiB")
        )


def test_a_program_that_does_not_fit_gets_its_account(report):
    b = ttrt.Builder()
    b.output(
        b.op("to_memory_config", b.input((8192, 4096)), out=tensor_type((8192, 4096), place="l1"))
    )
    b.save("m.ttnn")
    page, said = report("run", "m.ttnn", "--memory", "--init", "zeros", status=1)
    expect(page.locator("#findings h2")).to_contain_text("out of L1 memory")
    expect(page.locator("#peaks .bad")).to_contain_text("too much")
    assert page.locator("#peaks .bad").inner_text() in said


def test_ten_thousand_ops_make_few_elements_and_can_be_found(show):
    b = ttrt.Builder()
    b.output(b.op("neg", b.input((2, 2))))
    found = ttrt.compare_ops(b.build(), [normal(2, 2)])
    (row,) = found.rows
    found.rows = [replace(row, op=replace(row.op, index=at)) for at in range(10_000)]
    page = show("m", found)
    assert page.locator("*").count() < 1000
    page.fill("#search", "op 9999")
    assert column(page) == ["9999"]
