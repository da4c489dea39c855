"""Files and folders, on a local disk or behind a URI."""

from cnfmce._base.files.local import LocalPath, scratch_folder
from cnfmce._base.files.names import PathLike, as_path, has_scheme, without_secrets
from cnfmce._base.files.paths import LARGE_REQUEST_BYTES, Draft, Entry, StoragePath, json_bytes
from cnfmce._base.files.remote import RemotePath, etag_of, map_requests, s3_client, s3_object
