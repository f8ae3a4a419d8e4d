"""Work that is shared out among torch's threads."""

import pytest
import torch

from ttrt.tensor.threads import share_out


@pytest.fixture(autouse=True)
def three_threads():
    usual = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(usual)


@pytest.mark.parametrize("items", [range(0), range(1), range(5, 100, 7)])
def test_each_item_is_worked_on_once(items):
    done = []
    share_out(done.extend, items)
    assert sorted(done) == list(items)


def test_a_failure_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        share_out(lambda run: [1 / (item - 8) for item in run], range(9))
