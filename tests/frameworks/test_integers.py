"""A call in which 32 bits would change a value, or an index is out of range, raises at its line."""

import random

import pytest
import torch
from torch.nn import functional as F

import ttrt
from benchmarks.translated import in_xla

LIMITS = torch.iinfo(torch.int64)


def hashed(ids):
    return ids * 1000003 * 1000003 % 50021  # overflows


def looked_up(table, ids):
    return F.embedding(ids, table)  # out of range


def test_an_overflow_raises_at_its_line_and_only_in_the_call_that_has_it(line_of):
    zeros = torch.zeros(2, dtype=torch.int64)
    model = ttrt.compile(lambda ids: ids * 1000003 % 50021, zeros)  # one product
    assert model(torch.tensor([7, 2000])).tolist() == [7000021 % 50021, 2000006000 % 50021]
    with pytest.raises(ttrt.Error, match=f"{line_of('one product')}: aten.mul: .* 3000009000 "):
        model(torch.tensor([7, 3000]))
    with pytest.raises(ttrt.Error, match=line_of("overflows")):
        in_xla(hashed, zeros)(zeros + 1)


@pytest.mark.parametrize("wrong", [1000, 10, -1])
def test_an_id_outside_an_embedding_raises(wrong, line_of):
    table = torch.randn(10, 4)
    model = in_xla(looked_up, table, torch.tensor([0, 9]))
    assert model(table, torch.tensor([0, 9])).equal(table[[0, 9]])
    with pytest.raises(ttrt.Error, match=f"{line_of('out of range')}.*index {wrong} is out of"):
        model(table, torch.tensor([0, wrong]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, ids: ids + 2**33,
        lambda x, ids: ids % 2**33,
        lambda x, ids: ids.masked_fill(x > 0, 2**33),
        lambda x, ids: ids.masked_fill(x > 0, LIMITS.max),
        lambda x, ids: ids.masked_fill(x > 0, LIMITS.max).float(),
        lambda x, ids: (x * 1e10).long(),
        lambda x, ids: (ids << 29).sum(),
        lambda x, ids: torch.where(x > 0, ids * 2**30, 0),
        lambda x, ids: x.argmax() * 2**31,
        lambda x, ids: x[ids + 1],
        lambda x, ids: x[-ids - 2],
        lambda x, ids: x.gather(0, x.argsort() + 1),
        lambda x, ids: x.index_put([ids + 1], x),
        lambda x, ids: F.one_hot(ids, 3),
        lambda x, ids: F.cross_entropy(x[None], ids[-1:] + 1),
        lambda x, ids: 6 // ids,
        lambda x, ids: torch.linalg.inv(x[:2].expand(2, 2)),
    ],
)
def test_what_eager_refuses_or_needs_64_bits_for_raises(function):
    x, ids = torch.tensor([-1.0, 0.5, 2, 1]), torch.arange(4)
    with pytest.raises(ttrt.Error, match=r"does not fit|out of range|ZeroDivision|singular"):
        in_xla(function, x, ids)(x, ids)


def test_a_position_that_grows_raises_at_the_first_step_past_the_end():
    x = torch.arange(100.0)
    model = in_xla(lambda x, at: x[at + 1], x, torch.tensor([0]))
    assert [float(model(x, torch.tensor([at]))) for at in range(99)] == x[1:].tolist()
    with pytest.raises(ttrt.Error, match="index 100 is out of range"):
        model(x, torch.tensor([99]))


def test_an_input_that_does_not_fit_raises():
    with pytest.raises(ttrt.Error, match="8589934592 does not fit"):
        in_xla(lambda ids: ids > 0, torch.tensor([1]))(torch.tensor([2**33]))


def test_arithmetic_that_fits_raises_nothing():
    def function(x, ids, small):
        return [
            *(ids < 2**33, ids == -(2**40), ids.clamp(max=2**40), ids & 0xFFFFFFFF),
            *(x[-ids - 1], x[x.argsort()], (ids + 2**30) - ids, (x * 100).long() // 7),
            ids.masked_fill(x > 0, LIMITS.max).amin(),
            torch.where(ids > 0, (ids.float().log().long() + 1).clamp(max=5), 0),  # As in T5.
            *(small & 0xF0, (small + 100) > 0, small * 3 // 2, ids.int() * 2**30),
        ]

    small = torch.tensor([-128, -5, 100, 127], dtype=torch.int8)
    args = torch.tensor([-1.0, 0.5, 2, 1]), torch.arange(4), small
    torch.testing.assert_close(ttrt.compile(function, *args)(*args), function(*args))


STEPS = [
    *(torch.add, torch.sub, torch.mul, torch.maximum, torch.bitwise_xor),
    lambda a, b: a // (b.abs() + 1),
    lambda a, b: a % (b.abs() + 1),
    lambda a, b: a.cumsum(0) - b.sum(),
    lambda a, b: torch.where(a > b, -a, b * 40000),
    lambda a, b: a[b.argsort(stable=True)],
]


@pytest.mark.parametrize("seed", range(5))
def test_random_integer_programs_equal_eager_unless_a_value_needs_64_bits(seed):
    drawn, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    program = [
        (drawn.choice(STEPS), drawn.randrange(at), drawn.randrange(at)) for at in range(2, 8)
    ]

    def function(*values):
        for step, one, other in program:
            values += (step(values[one], values[other]),)
        return values[2:]

    model = in_xla(function, torch.arange(4), torch.arange(4))
    for bits in range(1, 33):
        args = torch.randint(-(2**bits), 2**bits, (2, 4), generator=generator).unbind()
        try:
            found = model(*args)
        except ttrt.Error as error:
            assert abs(int(str(error).split("value ")[1].split()[0])) >= 2**31
        else:
            torch.testing.assert_close(found, function(*args))
