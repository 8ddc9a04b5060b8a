"""Download the raw scans of ADHD-200 from their public S3 bucket."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boldfold.cohort.adhd200 import site_name
from boldfold.cohort.participants import match_ids
from boldfold.errors import BoldfoldError, InputError, require_extra

TERMS = (
    "ADHD-200 is shared by the ADHD-200 Consortium through the International Neuroimaging "
    "Data-sharing Initiative (INDI), for non-commercial research only (CC BY-NC). Name the "
    "sample and the sites that you use, acknowledge their funders, and cite: The ADHD-200 "
    "Consortium (2012), Frontiers in Systems Neuroscience 6:62. The full terms are at "
    "https://fcon_1000.projects.nitrc.org/indi/adhd200/."
)
BUCKET = "fcp-indi"
PREFIX = "data/Projects/ADHD200/RawDataBIDS/"

_N_CONNECTIONS = 8
_N_ATTEMPTS = 5
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Download:
    """What a call fetched: the files chosen, and the part of them that was not there yet."""

    n_files: int
    n_bytes: int
    n_new_files: int


@dataclass(frozen=True)
class _Object:
    key: str
    n_bytes: int
    etag: str

    @property
    def parts(self) -> list[str]:
        return self.key.removeprefix(PREFIX).split("/")

    @property
    def participant(self) -> str | None:
        return self.parts[1] if len(self.parts) > 2 and self.parts[1].startswith("sub-") else None


def fetch_adhd200(
    folder: Path,
    *,
    sites: Sequence[str] = (),
    participants: Sequence[str] = (),
    endpoint_url: str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Download:
    """Download ADHD-200 as one BIDS dataset a site. Calling it again resumes.

    A file has its final name only once it is whole. No credentials are sent.

    Parameters
    ----------
    folder
        Where the sites' folders go.
    sites
        Folders of the bucket, such as ``KKI`` or ``Peking_1``; ``Peking`` means all three. None
        means all sites.
    participants
        IDs, with or without ``sub-`` and leading zeros. None means everyone at the sites.
    endpoint_url
        An S3 server that mirrors the bucket.
    progress
        Called with a label, the number of files done and the number of all.
    """
    require_extra("fetch", "Downloading ADHD-200", "boto3")
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    config = Config(signature_version=UNSIGNED, retries={"mode": "standard"})
    client = boto3.client("s3", region_name="us-east-1", endpoint_url=endpoint_url, config=config)
    try:
        objects = _choose(client, sites, participants)
        wanted = {each: _destination(Path(folder), each) for each in objects}
        new = [each for each, path in wanted.items() if not _is_whole(each, path)]
        pool = ThreadPoolExecutor(_N_CONNECTIONS)
        try:
            downloads = pool.map(lambda each: _download(client, each, wanted[each]), new)
            for n_done, _ in enumerate(downloads, start=len(objects) - len(new) + 1):
                if progress:
                    progress("Downloading ADHD-200", n_done, len(objects))
        finally:
            pool.shutdown(cancel_futures=True)
    except (BotoCoreError, ClientError, OSError) as error:
        raise BoldfoldError(
            f"The download stopped: {error}. Run the same command again to resume."
        ) from error
    finally:
        client.close()
    return Download(len(objects), sum(each.n_bytes for each in objects), len(new))


def _pages(client: Any, **query: str) -> Iterator[dict[str, Any]]:
    yield from client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, **query)


def _choose(client: Any, sites: Sequence[str], participants: Sequence[str]) -> list[_Object]:
    available = [
        entry["Prefix"].removeprefix(PREFIX).rstrip("/")
        for page in _pages(client, Prefix=PREFIX, Delimiter="/")
        for entry in page.get("CommonPrefixes", ())
    ]
    if not available:
        raise BoldfoldError(f"The bucket {BUCKET} has nothing under {PREFIX}; it may have moved.")
    chosen = set() if sites else set(available)
    for site in sites:
        found = {n for n in available if site.casefold() in {n.casefold(), site_name(n).casefold()}}
        if not found:
            raise InputError(f"ADHD-200 has no site {site!r}. Its sites: {', '.join(available)}.")
        chosen |= found
    objects = [
        _Object(entry["Key"], entry["Size"], entry["ETag"])
        for site in sorted(chosen)
        for page in _pages(client, Prefix=f"{PREFIX}{site}/")
        for entry in page.get("Contents", ())
        if not entry["Key"].endswith("/")
    ]
    if not participants:
        return objects
    matches = match_ids(participants, filter(None, (each.participant for each in objects)))
    if unknown := [person for person in participants if person not in matches]:
        raise InputError(
            f"There is no participant {', '.join(unknown)} at {', '.join(sorted(chosen))}."
        )
    people = {None, *matches.values()}
    homes = {each.parts[0] for each in objects if each.participant and each.participant in people}
    return [each for each in objects if each.parts[0] in homes and each.participant in people]


def _destination(folder: Path, item: _Object) -> Path:
    if any(part in {"", ".", ".."} or "\\" in part or ":" in part for part in item.parts):
        raise BoldfoldError(f"The server lists {item.key!r}, which would leave {folder}.")
    return folder.joinpath(*item.parts)


def _is_whole(item: _Object, path: Path) -> bool:
    return path.is_file() and path.stat().st_size == item.n_bytes


def _download(client: Any, item: _Object, path: Path) -> None:
    """Append to a partial file until it is whole. The client itself retries failed requests."""
    from botocore.exceptions import IncompleteReadError, ReadTimeoutError, ResponseStreamingError
    from urllib3.exceptions import SSLError  # which botocore lets through while it streams

    # The version is in the name, so that bytes of a replaced object are never continued.
    version = "".join(filter(str.isalnum, item.etag))[:16]
    partial = path.with_name(f".{path.name}.{version}.part")
    path.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("ab") as file:
        for _ in range(_N_ATTEMPTS):
            if file.tell() >= item.n_bytes:
                break
            response = client.get_object(
                Bucket=BUCKET, Key=item.key, Range=f"bytes={file.tell()}-", IfMatch=item.etag
            )
            try:
                file.writelines(response["Body"].iter_chunks(_CHUNK_BYTES))
            except (IncompleteReadError, ReadTimeoutError, ResponseStreamingError, SSLError):
                continue
            finally:
                response["Body"].close()
        n_received = file.tell()
    if n_received > item.n_bytes:
        partial.unlink()
    if n_received != item.n_bytes:
        raise OSError(f"{item.key} has {item.n_bytes} bytes, but {n_received} arrived")
    partial.replace(path)
