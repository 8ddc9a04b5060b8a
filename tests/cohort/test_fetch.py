"""Downloads from an S3 server on loopback that holds ADHD-200's key names."""

import boto3
import pytest
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ResponseStreamingError
from botocore.response import StreamingBody
from moto.server import ThreadedMotoServer
from urllib3.exceptions import SSLError

from boldfold.cohort import Selection, fetch_adhd200, load_cohort
from boldfold.cohort.fetch import BUCKET, PREFIX
from boldfold.errors import BoldfoldError, InputError

PEOPLE = {"KKI": ["1018959", "1019436"], "Peking_1": ["1056121"], "Peking_2": ["0010064"]}
BOLD = "KKI/sub-1019436/ses-1/func/sub-1019436_ses-1_task-rest_acq-1_run-1_bold.nii.gz"


def content():
    files = {}
    for site, people in PEOPLE.items():
        rows = "".join(f"{person}\tMale\t{n}\tPass\n" for n, person in enumerate(people))
        files[f"{site}/participants.tsv"] = f"participant_id\tgender\tdx\tqc_rest_1\n{rows}"
        files[f"{site}/task-rest_bold.json"] = '{"RepetitionTime": 2}'
        for person in people:
            for end in ["anat/{}_run-1_T1w", "func/{}_task-rest_acq-1_run-1_bold"]:
                name = f"{site}/sub-{person}/ses-1/{end.format(f'sub-{person}_ses-1')}.nii.gz"
                files[name] = name * 50
    return {name: text.encode() for name, text in files.items()}


def on_disk(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


@pytest.fixture(scope="module")
def bucket():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    config = Config(signature_version=UNSIGNED, proxies={})
    client = boto3.client("s3", region_name="us-east-1", endpoint_url=url, config=config)
    client.create_bucket(Bucket=BUCKET, ACL="public-read-write")
    for name, body in content().items():
        client.put_object(Bucket=BUCKET, Key=PREFIX + name, Body=body, ACL="public-read")
    yield client
    client.close()
    server.stop()


@pytest.fixture
def fetch(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "3")  # so that listings have several pages
    url = bucket.meta.endpoint_url
    return lambda **options: fetch_adhd200(tmp_path / "data", endpoint_url=url, **options)


def test_the_download_is_whole_and_opens_as_a_cohort(fetch, tmp_path):
    calls = []
    fetch(progress=lambda *call: calls.append(call[1:]))
    assert on_disk(tmp_path / "data") == content()
    assert calls[-1] == (14, 14)
    assert len(load_cohort(tmp_path / "data", Selection()).scans) == 4


def test_peking_means_all_its_folders(fetch, tmp_path):
    fetch(sites=["peking"])
    assert {path.name for path in (tmp_path / "data").iterdir()} == {"Peking_1", "Peking_2"}


def test_a_participant_comes_with_the_tables_of_their_site(fetch, tmp_path):
    fetch(participants=["10064"])
    assert on_disk(tmp_path / "data").keys() == {n for n in content() if n.startswith("Peking_2")}


@pytest.mark.parametrize("options", [{"sites": ["Mars"]}, {"participants": ["1"]}])
def test_unknown_names_are_refused_with_the_sites(fetch, options):
    with pytest.raises(InputError, match="KKI, Peking_1, Peking_2"):
        fetch(**options)


def test_a_second_call_fetches_only_what_has_the_wrong_size(fetch, tmp_path):
    fetch(sites=["KKI"])
    (tmp_path / "data" / BOLD).write_bytes(b"short")
    assert fetch(sites=["KKI"]).n_new_files == 1
    assert (tmp_path / "data" / BOLD).read_bytes() == content()[BOLD]


@pytest.mark.parametrize("error", [ResponseStreamingError(error="reset"), SSLError("bad record")])
def test_a_connection_that_keeps_breaking_resumes_where_it_stopped(
    fetch, tmp_path, monkeypatch, error
):
    def break_early(body, _):
        yield body.read(500)
        raise error

    monkeypatch.setattr(StreamingBody, "iter_chunks", break_early)
    with pytest.raises(BoldfoldError, match=r"2500 arrived.*again to resume"):
        fetch(participants=["1019436"])
    assert not (tmp_path / "data" / BOLD).exists()
    fetch(participants=["1019436"])
    assert on_disk(tmp_path / "data").items() <= content().items()
    assert (tmp_path / "data" / BOLD).exists()


def test_a_key_cannot_leave_the_folder(fetch, bucket, tmp_path):
    key = f"{PREFIX}KKI/../../outside.txt"
    bucket.put_object(Bucket=BUCKET, Key=key, Body=b"x", ACL="public-read-write")
    try:
        with pytest.raises(BoldfoldError, match="would leave"):
            fetch(sites=["KKI"])
    finally:
        bucket.delete_object(Bucket=BUCKET, Key=key)
    assert on_disk(tmp_path) == {}
