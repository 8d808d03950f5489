"""Works out which part of a call was done by the answer's own kernels."""
