"""The answers of a read-only S3 service whose every bucket is one local folder."""

import os
from email.utils import formatdate
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape


def s3_answer(folder, target, headers):
    """The status, the headers and the content: bytes, or a file with an offset and a size."""
    route, _, query = target.partition("?")
    key = unquote(route).lstrip("/").partition("/")[2]
    if not key:
        return 200, {"Content-Type": "application/xml"}, _listing(folder, dict(parse_qsl(query)))
    path = folder / key
    if ".." in key.split("/") or not path.is_file():
        return 404, {}, b"<Error><Code>NoSuchKey</Code></Error>"
    status = path.stat()
    size, found = status.st_size, {"ETag": _etag(status), "Last-Modified": _MODIFIED}
    if "range" not in headers:
        return 200, found, (path, 0, size)
    first, last = headers["range"].removeprefix("bytes=").split("-")
    start = int(first) if first else max(0, size - int(last))
    stop = min(int(last) + 1, size) if first and last else size
    found["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    return 206, found, (path, start, stop - start)


_MODIFIED = formatdate(0, usegmt=True)


def _etag(status):
    return f'"{status.st_mtime_ns:x}-{status.st_size:x}"'


def _listing(folder, query):
    prefix, items = query.get("prefix", ""), []
    parent = folder / prefix.rpartition("/")[0]
    found = parent.glob("*" if query.get("delimiter") else "**/*") if parent.is_dir() else ()
    for path in sorted(found):
        key = os.path.relpath(path, folder)
        if key.startswith(prefix) and path.is_file():
            status = path.stat()
            items.append(
                f"<Contents><Key>{escape(key)}</Key><Size>{status.st_size}</Size>"
                f"<ETag>{_etag(status)}</ETag>"
                "<LastModified>1970-01-01T00:00:00.000Z</LastModified></Contents>"
            )
        elif key.startswith(prefix) and query.get("delimiter"):
            items.append(f"<CommonPrefixes><Prefix>{escape(key)}/</Prefix></CommonPrefixes>")
    body = "".join(["<IsTruncated>false</IsTruncated>", *items])
    return f"<ListBucketResult>{body}</ListBucketResult>".encode()
