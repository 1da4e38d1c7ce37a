import pytest

from cli.models import WRAPPED
from cli.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve() / "project")


@pytest.fixture(scope="session")
def fixed_model(tmp_path_factory):
    """What `--fix` makes of WRAPPED in a plain file."""
    project = Project(tmp_path_factory.mktemp("reference"))
    project.write("model.py", WRAPPED)
    assert project.run("--fix").code == 0
    assert project.read("model.py") != WRAPPED
    return project.read("model.py")
