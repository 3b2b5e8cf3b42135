import pytest

from tests.support.cluster import Cluster
from tests.support.s3 import S3


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    s3 = S3(tmp_path_factory.mktemp("s3"))
    try:
        s3.start()
        yield s3
    finally:
        s3.stop()


@pytest.fixture
def new_cluster(tmp_path, mirror, postgres, s3):
    made = []

    def make(**settings):
        made.append(Cluster(tmp_path / f"cluster-{len(made)}", mirror, postgres, s3, **settings))
        return made[-1]

    yield make
    for cluster in made:
        cluster.close()
