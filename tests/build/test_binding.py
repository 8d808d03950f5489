"""One module, built both ways, behaves the same from Python."""

import shutil
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kbharness.build.compiler import compile_extension, load_library
from kbharness.build.extension import Extension

SOURCE = r"""
torch::Tensor scale(torch::Tensor x, float factor) {
    TORCH_CHECK(x.dim() == 1, "expected 1 dimension, got ", x.dim());
    auto out = torch::empty_like(x);
    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "scale", [&] {
        for (int64_t i = 0; i < x.numel(); ++i)
            out.data_ptr<scalar_t>()[i] = x.data_ptr<scalar_t>()[i] * factor;
    });
    return out;
}
std::tuple<torch::Tensor, int64_t> linear(
        const torch::Tensor& x, torch::Tensor& w, c10::optional<torch::Tensor> bias) {
    auto out = torch::matmul(x, w.t());
    return {bias ? out + *bias : out, out.size(-1)};
}
std::vector<torch::Tensor> shapes(torch::IntArrayRef sizes, std::vector<int64_t> more) {
    return {torch::zeros(sizes, torch::dtype(torch::kInt32)), torch::tensor(more)};
}
torch::Tensor corners(std::vector<torch::Tensor> parts) {
    using namespace torch::indexing;
    return torch::cat(parts, 0).index({Slice(None, None, 2), 0});
}
torch::Tensor same(torch::Tensor x) { return x; }
int twice(int n) { return 2 * n; }
float through_pointer(const float* value) { return *value; }
int64_t size_of(torch::Tensor x, int dim) { return x.size(dim); }
void fail(std::string kind) {
    if (kind == "warn") { TORCH_WARN("careful"); return; }
    if (kind == "invalid") throw std::invalid_argument("invalid");
    throw std::runtime_error(kind);
}
bool holds_gil() { return PyGILState_Check(); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.doc() = "An answer";
#define WRAP(name) m.def(#name, torch::wrap_pybind_function(name), #name);
    WRAP(scale) WRAP(linear) WRAP(shapes) WRAP(corners) WRAP(same) WRAP(twice)
    WRAP(through_pointer) WRAP(size_of) WRAP(fail) WRAP(holds_gil)
    m.def("bare_fail", &fail);
    m.def("released", &holds_gil, py::call_guard<py::gil_scoped_release>());
    m.def("keywords", &scale, "Scales", py::arg("x"), py::arg("factor") = 3);
    m.def("kind", [](double) { return std::string("float"); });
    m.def("kind", [](int) { return std::string("int"); });
}
"""


@pytest.fixture(scope="module", params=["fast", pytest.param("stock", marks=pytest.mark.slow)])
def library(
    request: pytest.FixtureRequest,
    inline: Callable[..., Extension],
    prebuilt: Path,
    tmp_path_factory: pytest.TempPathFactory,
) -> Path:
    """The built library, moved away from its deleted build folder."""
    workdir = tmp_path_factory.mktemp("build")
    built = compile_extension(inline(SOURCE), workdir, prebuilt, fast=request.param == "fast")
    assert built.library, built.log
    assert built.route == request.param
    moved = built.library.rename(tmp_path_factory.mktemp("moved") / "library.so")
    shutil.rmtree(workdir)
    return moved


@pytest.fixture(scope="module")
def ext(library: Path, prebuilt: Path) -> Any:
    return load_library(library, "answer", True, prebuilt)


def test_module_has_its_name_and_doc(ext: Any) -> None:
    assert (ext.__name__, ext.__doc__) == ("answer", "An answer")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_dispatches_on_dtype(ext: Any, dtype: torch.dtype) -> None:
    out = ext.scale(torch.tensor([1, 2], dtype=dtype), 2)

    assert (out.tolist(), out.dtype) == ([2, 4], dtype)


def test_optional_arguments_and_tuple_results(ext: Any) -> None:
    x, weight = torch.tensor([[1.0, 2.0]]), torch.nn.Parameter(torch.tensor([[3.0, 4.0]]))

    out, width = ext.linear(x, weight, None)

    assert (out.item(), width, out.requires_grad) == (11, 1, True)
    assert ext.linear(x, weight, torch.ones(1))[0].item() == 12


def test_sequences(ext: Any) -> None:
    zeros, values = ext.shapes(torch.Size([1, 2]), (5, 6))

    assert (zeros.tolist(), zeros.dtype, values.tolist()) == ([[0, 0]], torch.int32, [5, 6])
    assert ext.corners([torch.eye(2), 3 * torch.eye(2)]).tolist() == [1, 3]


def test_a_tensor_keeps_its_identity(ext: Any) -> None:
    x = torch.ones(1)

    assert ext.same(x) is x


def test_scalars_convert_as_in_pybind11(ext: Any) -> None:
    assert [ext.twice(True), ext.twice(torch.tensor(4)), ext.through_pointer(1.5)] == [2, 8, 1.5]


@pytest.mark.parametrize("arguments", [(1.5,), (2**31,), ("1",), (None,), (), (1, 2)])
def test_wrong_arguments_are_type_errors(ext: Any, arguments: tuple[object, ...]) -> None:
    with pytest.raises(TypeError, match=r"twice\(\): incompatible function arguments"):
        ext.twice(*arguments)


def test_none_is_not_a_tensor(ext: Any) -> None:
    with pytest.raises(TypeError, match=r"\(arg0: torch.Tensor\) -> torch.Tensor"):
        ext.same(None)


def test_keywords_defaults_and_overloads(ext: Any) -> None:
    x = torch.ones(1)

    assert [ext.keywords(x).item(), ext.keywords(factor=5, x=x).item()] == [3, 5]
    assert [ext.kind(1), ext.kind(1.0)] == ["int", "float"]


def test_exceptions_keep_their_types(ext: Any) -> None:
    with pytest.raises(RuntimeError, match=r"^expected 1 dimension, got 2$"):
        ext.scale(torch.ones(1, 1), 1)
    with pytest.raises(IndexError, match="Dimension out of range"):
        ext.size_of(torch.ones(1), 3)
    with pytest.raises(NotImplementedError, match="\"scale\" not implemented for 'Long'"):
        ext.scale(torch.arange(2), 1)
    with pytest.raises(RuntimeError, match=r"^broken$"):
        ext.fail("broken")
    with pytest.raises(ValueError, match=r"^invalid$"):
        ext.bare_fail("invalid")


def test_warnings_reach_python(ext: Any) -> None:
    with warnings.catch_warnings(record=True, action="always") as caught:
        ext.fail("warn")

    assert [str(warning.message)[:7] for warning in caught] == ["careful"]


def test_the_gil_is_held_unless_released(ext: Any) -> None:
    results: list[bool] = []
    thread = threading.Thread(target=lambda: results.extend([ext.holds_gil(), ext.released()]))
    thread.start()
    thread.join()

    assert results == [True, False]


def test_a_dispatch_mode_sees_operations(ext: Any) -> None:
    seen = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            seen.append(func.__name__)
            return func(*args, **(kwargs or {}))

    x, square = torch.ones(2), torch.ones(2, 2)
    with Recorder():  # type: ignore[no-untyped-call]
        scaled = ext.scale(x, 2)
        ext.linear(square, square, None)

    assert scaled.tolist() == [2, 2]
    assert [name for name in seen if name != "detach.default"] == [
        "empty_like.default",
        "t.default",
        "mm.default",
    ]


def test_copies_under_one_name_are_separate_modules(
    ext: Any, library: Path, prebuilt: Path, tmp_path: Path
) -> None:
    other: Any = load_library(Path(shutil.copy(library, tmp_path)), "answer", True, prebuilt)

    assert other is not ext
    assert other.twice is not ext.twice
    assert other.twice(2) == 4
