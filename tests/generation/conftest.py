import pytest
from doubles.model_server import serving
from typer.testing import CliRunner

from kbctl.cli.main import app


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """In every test, so that none can reach the default endpoint."""
    with serving() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-tests")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield running


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def generate(cli, out):
    usual = ("--models", "m", "--languages", "cpp", "--tasks", "relu", "--out", out)
    return lambda *words: cli("generate", *usual, *words)
