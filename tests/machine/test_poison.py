import ml_dtypes
import numpy as np
import pytest

import chipless
from chipless.machine.poison import unwritten_bytes


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_an_empty_float_array_is_nan_and_tracks_each_element_that_the_host_writes(dtype):
    array = chipless.empty((3, 5), dtype)
    assert np.isnan(array.astype(np.float64)).all()
    array[1, 2] = 0
    assert np.flatnonzero(~unwritten_bytes(array).reshape(15, -1).any(axis=1)).tolist() == [7]
    assert unwritten_bytes(array[2]).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
def test_random_integers_are_never_mistaken_for_poison(dtype):
    array = chipless.empty(1 << 20, dtype)
    array[:] = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, array.size, dtype, True)
    assert not unwritten_bytes(array).any()


def test_an_ordinary_array_is_written_even_if_it_holds_the_pattern():
    assert unwritten_bytes(chipless.empty(8, np.float32).copy()) is None


@pytest.mark.parametrize(("shape", "dtype"), [(-1, np.float32), (4, "nonsense"), (4, object), ("4", np.float32)])
def test_a_bad_shape_or_type_is_an_input_error(shape, dtype):
    with pytest.raises(chipless.InputError):
        chipless.empty(shape, dtype)
