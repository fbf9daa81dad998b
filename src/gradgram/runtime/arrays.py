"""Names for arrays that say their element type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Ids = NDArray[np.int32]  # of tokens
Int32s = NDArray[np.int32]  # offsets and indices that are known to be small
Int64s = NDArray[np.int64]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Array = NDArray[Any]  # only for code that serves every element type
