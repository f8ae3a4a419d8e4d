import pytest

from ttrt.ir.locations import source_line

LIBRARY = '"forward"("/env/lib/python3.11/site-packages/torch/nn/linear.py":134:15 to :48)'


@pytest.mark.parametrize(
    ("location", "line"),
    [
        ('loc("/home/me/model.py":47:8)', "model.py:47"),
        ('loc("test_ops.py:12")', "test_ops.py:12"),
        ('loc("C:\\\\work\\\\my model.py":3:0)', "my model.py:3"),
        (
            f'loc("add"(callsite({LIBRARY} at callsite("f"("m.py":9:1) at "main.py":2:0))))',
            "m.py:9",
        ),
        (f"loc({LIBRARY})", "linear.py:134"),
        ('loc("7|Linear[fc]|/src/net.py:21|forward|22|aten__mm")', "net.py:21"),
        ('loc("dot.4736_reshape"("dot.4736"))', None),
        ("loc(unknown)", None),
    ],
)
def test_the_users_own_line_is_found(location, line):
    assert source_line(location) == line
