import pytest
from albums import (
    make_album,
    make_encoder,
    start,
)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("hub") / "tiny")


@pytest.fixture
def photos(tmp_path):
    return make_album(tmp_path / "photos")


@pytest.fixture
def project(photos, encoder):
    return start(photos.parent, encoder)
