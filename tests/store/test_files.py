"""What a folder and a bucket both promise."""

import numpy as np
import pytest

from anytimerec.events.limits import InvalidInputError
from anytimerec.store.errors import NotFoundError, UnavailableError
from anytimerec.store.files import files_at
from tests.service import free_port


@pytest.fixture(params=["folder", "s3"])
def files(request, tmp_path):
    return files_at(str(tmp_path) if request.param == "folder" else request.getfixturevalue("s3").url())


@pytest.mark.parametrize("size", [0, 1000, 40 * 2**20])
def test_parts_are_read_back_joined_writable_and_aligned(files, size):
    content = np.random.default_rng(0).bytes(size)
    files.write("shop/1.model", (memoryview(part) for part in (content[:7], b"", content[7:])))
    read = files.read("shop/1.model")
    assert bytes(read) == content
    assert not read.readonly
    assert np.frombuffer(read, np.int64).flags.aligned


def test_each_tenant_lists_only_its_own_files(files):
    for name in "shop/1.model", "shop/2.model", "shop2/1.model":
        files.write(name, [memoryview(b"x")])
    assert sorted(files.list("shop")) == ["shop/1.model", "shop/2.model"]
    assert files.list("nobody") == []


def test_a_deleted_file_is_not_found_and_can_be_deleted_again(files):
    files.create()
    files.write("shop/1.model", [memoryview(b"x")])
    for _ in range(2):
        files.delete("shop/1.model")
    assert files.list("shop") == []
    with pytest.raises(NotFoundError):
        files.read("shop/1.model")


def test_a_write_that_fails_halfway_leaves_nothing(files):
    def parts():
        yield memoryview(b"half")
        raise MemoryError

    with pytest.raises(MemoryError):
        files.write("shop/1.model", parts())
    assert files.list("shop") == []


@pytest.mark.parametrize("trouble", ["no folder", "unused prefix", "no server", "no bucket", "wrong key"])
def test_a_store_that_is_away_is_not_mistaken_for_a_missing_file(s3, tmp_path, monkeypatch, trouble):
    url = {
        "no folder": str(tmp_path / "unmounted"),
        "no server": f"s3://models?endpoint=http://127.0.0.1:{free_port()}",
        "no bucket": s3.url("other"),
    }.get(trouble, s3.url())
    if trouble == "wrong key":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.raises(UnavailableError) as caught:
        files_at(url).read("shop/1.model")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url", ["s3://shop:hunter2@models", "s3://models?secret_access_key=hunter2", "s3://m?endpoint=hunter2", "gs://m"]
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidInputError) as caught:
        files_at(url)
    assert "hunter2" not in str(caught.value)
