"""A stand-in for the Hub: the calls that `huggingface_hub` makes, with Git LFS and buckets."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from urllib.parse import quote

from support.services import Answer, Service, ranged

TOKEN = "hf_notARealToken"
SIGNATURE = "notARealSignature"
USER = "lab"
_PAGE_ENTRIES = 200
_LARGE_SUFFIXES = (".mp4", ".parquet", ".hdf5")
_REPO = r"(?P<repo_id>[^/]+/[^/]+)"


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


def _git_name(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def _error(status, code):
    return Answer(status, {"error": code}, [("X-Error-Code", code)])


@dataclass
class Repository:
    private: bool = False
    commits: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        self.commits[_git_name(repr([len(self.commits), files]).encode())] = files

    def resolve(self, revision):
        commit = self.head if revision in (None, "main") else self.tags.get(revision, revision)
        return commit if commit in self.commits else None


class Hub(Service):
    def __init__(self):
        self.repos, self.large_files, self.buckets = {}, {}, {}

    def put(self, repo_id, files, private=False):
        self.repos.setdefault(repo_id, Repository(private)).commit(files)
        return f"hf://datasets/{repo_id}"

    def answer(self, request):
        api = f"/api/datasets/{_REPO}"
        routes = {
            "POST /api/repos/create": self._create,
            "POST /api/validate-yaml": lambda request: Answer(200, {}),
            f"GET {api}(/revision/(?P<commit>.+))?": self._describe,
            f"GET {api}/tree/(?P<commit>[^/]+)/?(?P<folder>.*)": self._tree,
            f"GET {api}/refs": self._refs,
            f"POST {api}/preupload/main": self._preupload,
            f"POST {api}/commit/main": self._commit,
            f"POST {api}/tag/(?P<commit>.+)": self._tag,
            f"DELETE {api}/tag/(?P<tag>.+)": self._untag,
            f"POST /datasets/{_REPO}.git/info/lfs/objects/batch": self._batch,
            f"GET /datasets/{_REPO}/resolve/(?P<commit>[^/]+)/(?P<name>.+)": self._resolve,
            "GET /api/buckets/(?P<bucket>[^/]+/[^/]+)/tree/?(?P<prefix>.*)": self._bucket_tree,
            "GET /buckets/(?P<bucket>[^/]+/[^/]+)/resolve/(?P<name>.+)": self._bucket_file,
            "(GET|PUT) /storage/(?P<oid>.+)": self._storage,
        }
        for pattern, route in routes.items():
            if match := re.fullmatch(pattern, f"{request.method} {request.path}"):
                return self._admit(request, route, match.groupdict())
        return Answer(400, {"error": f"the stand-in lacks {request.method} {request.path}"})

    def _admit(self, request, route, named):
        known = request.headers.get("authorization") == f"Bearer {TOKEN}"
        if request.method != "GET" and "oid" not in named and not known:
            return _error(401, f"{request.headers.get('authorization')} is not valid")
        if "bucket" in named:
            named["files"] = self.buckets.get(named.pop("bucket"))
            if named["files"] is None or not known:
                return _error(404 if known else 401, "BucketNotFound")
        if "repo_id" in named:
            repo = named["repo"] = self.repos.get(named.pop("repo_id"))
            if repo is None or (repo.private and not known):
                return _error(404 if known else 401, "RepoNotFound")
            if "commit" in named:
                named["commit"] = repo.resolve(named["commit"])
                if named["commit"] is None:
                    return _error(404, "RevisionNotFound")
        return route(request, **named)

    def _create(self, request):
        wanted = json.loads(request.body)
        repo_id = f"{wanted['organization'] or USER}/{wanted['name']}"
        answer = Answer(
            409 if repo_id in self.repos else 200, {"url": f"{self.url}/datasets/{repo_id}"}
        )
        if repo_id not in self.repos:
            private = wanted.get("private") or wanted.get("visibility") == "private"
            self.put(repo_id, {".gitattributes": b"*.mp4 filter=lfs\n"}, private)
        return answer

    def _describe(self, request, repo, commit):
        return Answer(200, {"id": "", "sha": commit, "private": repo.private})

    def _tree(self, request, repo, commit, folder):
        prefix = f"{folder}/" if folder else ""
        recursive = request.query.get("recursive", "").lower() == "true"
        entries = {}
        for name, data in sorted(repo.commits[commit].items()):
            if not name.startswith(prefix):
                continue
            top, _, below = name.removeprefix(prefix).partition("/")
            if below:
                entries[prefix + top] = {"type": "directory", "oid": ""}
            if recursive or not below:
                entries[name] = {"type": "file", "size": len(data), "oid": _git_name(data)}
                if name.endswith(_LARGE_SUFFIXES):
                    lfs = {"oid": _sha256(data), "size": len(data), "pointerSize": 130}
                    entries[name] |= {"lfs": lfs, "oid": _git_name(repr(lfs).encode())}
        if not entries:
            return _error(404, "EntryNotFound")
        start = int(request.query.get("cursor", 0))
        stop = start + _PAGE_ENTRIES
        page = [{"path": path, **entry} for path, entry in entries.items()][start:stop]
        link = f'<{self.url}{quote(request.path)}?recursive={recursive}&cursor={stop}>; rel="next"'
        return Answer(200, page, [("Link", link)] if stop < len(entries) else [])

    def _bucket_tree(self, request, files, prefix):
        """A prefix is matched as text, so its siblings with longer names are listed too."""
        entries = {}
        for name, data in files.items():
            if name.startswith(prefix):
                end = name.find("/", len(prefix) + 1)
                file = {"type": "file", "size": len(data), "xetHash": _sha256(data)}
                entries |= {name: file} if end < 0 else {name[:end]: {"type": "directory"}}
        return Answer(200, [{"path": path, **entry} for path, entry in entries.items()])

    def _bucket_file(self, request, files, name):
        if name not in files:
            return _error(404, "EntryNotFound")
        digest = _sha256(files[name])
        self.large_files[digest] = files[name]
        return Answer(302, b"", [("Location", self._signed(digest)), ("X-Xet-Hash", digest)])

    def _refs(self, request, repo):
        tags = [{"name": tag, "ref": tag, "targetCommit": to} for tag, to in repo.tags.items()]
        return Answer(200, {"branches": [], "converts": [], "tags": tags})

    def _tag(self, request, repo, commit):
        tag = json.loads(request.body)["tag"]
        if tag in repo.tags:
            return _error(409, "TagExists")
        repo.tags[tag] = commit
        return Answer(200, {})

    def _untag(self, request, repo, tag):
        return Answer(200, {}) if repo.tags.pop(tag, None) else _error(404, "RevisionNotFound")

    def _preupload(self, request, repo):
        names = [file["path"] for file in json.loads(request.body)["files"]]
        modes = {name: "lfs" if name.endswith(_LARGE_SUFFIXES) else "regular" for name in names}
        files = [{"path": n, "uploadMode": m, "shouldIgnore": False} for n, m in modes.items()]
        return Answer(200, {"files": files})

    def _batch(self, request, repo):
        objects = json.loads(request.body)["objects"]
        for wanted in objects:
            if wanted["oid"] not in self.large_files:
                wanted["actions"] = {"upload": {"href": self._signed(wanted["oid"])}}
        return Answer(200, {"transfer": "basic", "objects": objects})

    def _commit(self, request, repo):
        files = dict(repo.files)
        for line in map(json.loads, request.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.large_files[value["oid"]]
            elif kind == "deletedFile" and files.pop(value["path"], None) is None:
                return _error(404, "EntryNotFound")
        repo.commit(files)
        repo_id = next(name for name, other in self.repos.items() if other is repo)
        url = f"{self.url}/datasets/{repo_id}/commit/{repo.head}"
        return Answer(200, {"commitOid": repo.head, "commitUrl": url})

    def _resolve(self, request, repo, commit, name):
        if (data := repo.commits[commit].get(name)) is None:
            return _error(404, "EntryNotFound")
        if not name.endswith(_LARGE_SUFFIXES):
            return ranged(request, data)
        self.large_files[_sha256(data)] = data
        return Answer(302, b"", [("Location", self._signed(_sha256(data)))])

    def _storage(self, request, oid):
        if request.method == "GET":
            return ranged(request, self.large_files[oid])
        assert _sha256(request.body) == oid
        self.large_files[oid] = request.body
        return Answer(200)

    def _signed(self, oid):
        return f"{self.url}/storage/{oid}?X-Amz-Signature={SIGNATURE}"
