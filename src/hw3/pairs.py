"""From word numbers to a batch of one-hot columns."""

import numpy as np
from numpy.typing import ArrayLike

from hw3.arrays import Matrix, require_shape


def one_hot(indices: ArrayLike, vocab_size: int) -> Matrix:
    """Column i has a 1 in row indices[i].    (m,) -> (vocab_size, m)

    The result is sparse: only the ones are stored. `.toarray()` writes out the zeros.
    """
    from scipy.sparse import csc_array  # here, to keep `import hw3` quick

    rows = np.asarray(indices)
    require_shape("indices", rows, "batch_size")
    m = len(rows)
    if m and not (rows.dtype.kind in "iu" and rows.min() >= 0 and rows.max() < vocab_size):
        raise ValueError(f"indices must be whole numbers from 0 to {vocab_size - 1}")
    return csc_array((np.ones(m, np.float32), rows, np.arange(m + 1)), shape=(vocab_size, m))
