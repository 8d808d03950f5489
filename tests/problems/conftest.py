import pytest
import torch


@pytest.fixture(autouse=True)
def measured_conditions():
    """Run as the facts were measured, and leave the threads and the generator as they were."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        yield
    torch.set_num_threads(threads)
