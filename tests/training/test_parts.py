import numpy as np

from measurefit.training.validation.parts import by_time


def test_in_time_order_a_group_goes_with_its_last_row_so_that_no_training_row_is_late():
    times, groups = np.arange(8.0), np.array([0, 1, 2, 3, 4, 5, 6, 0])
    assert by_time(times, [1, 1], groups).tolist() == [1, 0, 0, 0, 0, 1, 1, 1]
