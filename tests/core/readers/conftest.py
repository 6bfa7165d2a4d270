import pytest

from wordfleet import readers
from wordfleet.data import inspection


class CorpusFiles:
    """Writes a file and reads it back."""

    def __init__(self, directory):
        self.directory = directory

    def write_file(self, name, content):
        (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read_messages(self, name, content, **selection):
        resolved_selection = readers.Selection(**{"everyone": "owner" not in selection} | selection)
        return list(readers.read_corpus(self.write_file(name, content), resolved_selection))

    def read_authors_and_texts(self, name, content, **selection):
        return [message[:2] for message in self.read_messages(name, content, **selection)]

    def read_texts(self, name, content, **selection):
        return [message.text for message in self.read_messages(name, content, **selection)]

    def inspect_file(self, name, content):
        return inspection.inspect_corpus(self.write_file(name, content), readers.EVERYONE)


@pytest.fixture
def corpus_files(tmp_path):
    return CorpusFiles(tmp_path)


@pytest.fixture(scope="module")
def module_corpus_files(tmp_path_factory):
    """For property tests, whose examples share one directory."""
    return CorpusFiles(tmp_path_factory.mktemp("examples"))
