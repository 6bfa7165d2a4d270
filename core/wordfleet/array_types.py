"""Type aliases for the arrays that modules exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FloatArray = NDArray[np.floating[Any]]  # Always float32; NumPy's types lose that in arithmetic.
TokenIds = NDArray[np.uint16]
