import pytest
from job_support import Desk


@pytest.fixture
def desk(tmp_path):
    """A folder to run jobs in. Whatever a test does, no process, mount or store may be left."""
    made = Desk(tmp_path)
    yield made
    made.await_tidy()
