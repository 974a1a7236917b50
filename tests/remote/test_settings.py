"""Credentials, endpoints and rate limits, against stand-ins that show what was sent."""

import json
import logging
import ssl
from datetime import datetime
from ipaddress import ip_address

import fsspec.config
import pytest
from click.testing import CliRunner
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import rsa

from demoreel import DemoreelError
from demoreel.api.paths import source_paths
from demoreel.cli.main import commands
from support.services import Answer, FolderBucket, GoogleStorage, free_port, signature

CONTENT = b"some bytes"
KEY = rsa.generate_private_key(65537, 2048)
KEY_PEM = KEY.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())


def read(url):
    return source_paths([url])[0].read_bytes()


@pytest.fixture
def url(bucket, tmp_path):
    (tmp_path / "a.bin").write_bytes(CONTENT)
    return "s3://data/a.bin"


@pytest.fixture
def fsspec_variables(monkeypatch):
    """fsspec reads its variables once, on import."""

    def use(**variables):
        monkeypatch.setattr(fsspec.config, "conf", {})
        fsspec.config.set_conf_env(fsspec.config.conf, variables)

    return use


@pytest.mark.parametrize("scheme", ["s3", "gs", "hf"])
@pytest.mark.parametrize("failing", ["listing", "reading"])
def test_a_steady_429_gives_one_error_after_nine_requests(request, scheme, failing, waits, caplog):
    service = request.getfixturevalue({"s3": "bucket", "gs": "gcs", "hf": "hub"}[scheme])
    files = {"dataset_info.json": b"{}", "features.json": b"{}"}
    if scheme == "s3":
        for name, data in files.items():
            (service.folder / name).write_bytes(data)
    url = (
        "s3://data"
        if scheme == "s3"
        else service.put({"gs": "gs://data"}.get(scheme, "lab/set"), files)
    )
    refused = []

    def fault(sent):
        if failing == "listing" or "range" in sent.headers:
            refused.append(sent)
            return Answer(429, b"", [("Retry-After", 50)])
        return None

    service.fault = fault
    result = CliRunner().invoke(commands, ["info", url])
    assert len(refused) == 9
    assert waits == pytest.approx([50] * 8, abs=1)
    [message] = result.stderr.splitlines()
    assert "cannot be reached, even after retries (HTTP 429)" in message
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("profile", [None, "lab"])
def test_the_credentials_file_and_its_profiles(bucket, url, tmp_path, monkeypatch, profile):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        "".join(
            f"[{name}]\naws_access_key_id={name}Key\naws_secret_access_key=notASecret\n"
            for name in ("default", "lab")
        )
    )
    if profile:
        monkeypatch.setenv("AWS_PROFILE", profile)
    assert read(url) == CONTENT
    assert all(f"{profile or 'default'}Key/" in signature(sent) for sent in bucket.requests)


def test_the_machine_s_role_is_looked_up_only_after_a_refusal(bucket, url, monkeypatch):
    role = {"AccessKeyId": "roleKey", "SecretAccessKey": "notASecret", "Token": "notAToken"}
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{bucket.url}/role")
    assert read(url) == CONTENT
    assert "/role" not in [sent.path for sent in bucket.requests]

    def private(sent):
        if sent.path == "/role":
            return Answer(200, role | {"Expiration": "2999-01-01T00:00:00Z"})
        return None if "roleKey" in signature(sent) else Answer(403)

    bucket.fault = private
    assert read(url) == CONTENT


def test_fsspec_s_settings_for_s3(url, tmp_path, fsspec_variables):
    with FolderBucket(tmp_path) as other:
        fsspec_variables(
            FSSPEC_S3_ENDPOINT_URL=other.url,
            FSSPEC_S3_KEY="fsspecKey",
            FSSPEC_S3_SECRET="notASecret",
            FSSPEC_S3_REQUESTER_PAYS="true",
        )
        assert read(url) == CONTENT
    assert "range" in other.requests[-1].headers
    for sent in other.requests:
        assert "fsspecKey" in signature(sent)
        assert sent.headers["x-amz-request-payer"] == "requester"


def test_reads_are_signed_for_the_region_that_the_listing_names(bucket, url, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "notAKey")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "notASecret")
    answer, region = bucket.answer, ("x-amz-bucket-region", "eu-north-1")
    bucket.answer = lambda sent: (found := answer(sent))._replace(headers=[*found.headers, region])
    assert read(url) == CONTENT
    assert "/eu-north-1/s3/" in signature(bucket.requests[-1])


@pytest.fixture
def certificate(tmp_path):
    """A self-signed certificate for 127.0.0.1, with its key."""
    name = x509.Name.from_rfc4514_string("CN=stand-in")
    days = datetime(2020, 1, 1), datetime(2999, 1, 1)
    signed = (
        x509.CertificateBuilder(name, name, KEY.public_key(), 1, *days)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(KEY, hashes.SHA256())
    )
    (path := tmp_path / "stand-in.pem").write_bytes(
        signed.public_bytes(forms.Encoding.PEM) + KEY_PEM
    )
    return path


def with_tls(service, certificate):
    service.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    service.tls.load_cert_chain(certificate)
    return service


def test_https_needs_a_trusted_certificate(url, tmp_path, certificate, monkeypatch):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with with_tls(GoogleStorage(), certificate) as google:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", google.url)
        address = google.put("gs://data", {"a.bin": CONTENT}) + "/a.bin"
        with pytest.raises(DemoreelError, match="set SSL_CERT_FILE"):
            read(address)
        assert not google.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert read(address) == CONTENT
    monkeypatch.delenv("SSL_CERT_FILE")
    with with_tls(FolderBucket(tmp_path), certificate) as s3:
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)
        with pytest.raises(DemoreelError, match="set AWS_CA_BUNDLE"):
            read(url)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        assert read(url) == CONTENT


def test_a_signed_address_is_not_logged(url, monkeypatch, caplog):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "notAKey")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "notASecret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "notAToken")
    with caplog.at_level(logging.DEBUG):
        assert read(url) == CONTENT
        logging.getLogger("botocore.auth").debug("The program's own request")
    assert "/data/a.bin" in caplog.text
    assert "The program's own request" in caplog.text
    for secret in ("X-Amz", "Signature", "notAKey", "notASecret", "notAToken"):
        assert secret not in caplog.text


def test_a_proxy_is_used(bucket, url, monkeypatch):
    endpoint = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("http_proxy", bucket.url)
    answer = bucket.answer
    bucket.answer = lambda sent: answer(sent._replace(target=sent.target.removeprefix(endpoint)))
    assert read(url) == CONTENT
    assert all(sent.target.startswith(endpoint) for sent in bucket.requests)


@pytest.mark.parametrize("given", ["variable", "fsspec"])
def test_google_s_credentials(gcs, tmp_path, monkeypatch, fsspec_variables, given):
    account = {"type": "service_account", "client_email": "a@b.invalid", "project_id": "lab"}
    account |= {"private_key": KEY_PEM.decode(), "token_uri": f"{gcs.url}/token"}
    (file := tmp_path / "account.json").write_text(json.dumps(account))
    if given == "variable":
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    else:
        fsspec_variables(FSSPEC_GCS_TOKEN=str(file), FSSPEC_GCS_REQUESTER_PAYS="lab")
    token = Answer(200, {"access_token": "notAToken", "expires_in": 3600})
    gcs.fault = lambda sent: token if sent.path == "/token" else None
    assert read(gcs.put("gs://private", {"a.bin": CONTENT}) + "/a.bin") == CONTENT
    calls = [sent for sent in gcs.requests if sent.path != "/token"]
    assert {signature(sent) for sent in calls} == {"Bearer notAToken"}
    assert {sent.query.get("userProject") for sent in calls} == {
        "lab" if given == "fsspec" else None
    }


def test_a_profile_that_does_not_exist_is_named_as_the_cause(url, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(DemoreelError, match=r"no AWS profile 'absent'.*AWS_PROFILE"):
        read(url)


@pytest.mark.parametrize(
    ("variables", "code", "cause"),
    [
        ({}, "InvalidAccessKeyId", "does not know the key"),
        ({}, "SignatureDoesNotMatch", "the secret key is wrong"),
        ({}, "RequestTimeTooSkewed", "clock is wrong"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "AccessDenied", "lack AWS_SECRET_ACCESS_KEY"),
        ({"AWS_SESSION_TOKEN": "notAToken\r"}, "AccessDenied", "holds a line break"),
        ({"AWS_SHARED_CREDENTIALS_FILE": "keys"}, "AccessDenied", "keys cannot be parsed"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:9"}, "AccessDenied", "AWS_ENDPOINT_URL.*http://"),
    ],
)
def test_a_wrong_setting_is_named(bucket, url, tmp_path, monkeypatch, variables, code, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "keys").write_text("aws_secret_access_key=notASecret\n")
    keys = {"AWS_ACCESS_KEY_ID": "notAKey", "AWS_SECRET_ACCESS_KEY": "notASecret"}
    for name, value in (keys | variables).items():
        monkeypatch.setenv(name, value)
    refusal = Answer(403, f"<Error><Code>{code}</Code></Error>".encode())
    bucket.fault = lambda sent: refusal if signature(sent) else Answer(403)
    with pytest.raises(DemoreelError, match=cause) as caught:
        read(url)
    assert "notA" not in str(caught.value)
