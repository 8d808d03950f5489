import pytest

from kbharness.languages import LANGUAGES
from kbharness.platforms import intel


@pytest.fixture(scope="session")
def icpx():
    if not intel.compiler():
        pytest.skip("no icpx: run .ci/tools/sycl.sh")
    LANGUAGES["sycl"].require_toolchain()
