import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """PyTorch's threads spin while they wait, which starves the other test processes."""
    torch.set_num_threads(1)
