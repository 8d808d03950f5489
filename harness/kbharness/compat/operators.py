"""The names of the private ATen operators that the judge treats specially."""

# Behind `Tensor.item()`.
READ_SCALAR = "_local_scalar_dense"
UNSAFE_VIEW = "_unsafe_view"
TO_COPY = "_to_copy"
PROPAGATE_XLA_DATA = "_propagate_xla_data"
INDEX_PUT = "_index_put_impl"
CDIST = "_cdist_forward"
EUCLIDEAN_DISTANCE = "_euclidean_dist"
ADDMM_ACTIVATION = "_addmm_activation"
CONVOLUTION = "_convolution"
TRILINEAR = "_trilinear"
SOFTMAX = "_softmax"
LOG_SOFTMAX = "_log_softmax"
ADAPTIVE_POOL_2D, ADAPTIVE_POOL_3D = "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"
PRELU = "_prelu_kernel"

ALL = tuple(value for name, value in dict(vars()).items() if name.isupper())
