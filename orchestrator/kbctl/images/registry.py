"""The little of the OCI distribution API that pinning needs. It works without a Docker engine."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from kbctl.images.reference import ImageReference
from kbharness.errors import UserError

_DOCKER_LIST = "application/vnd.docker.distribution.manifest.list.v2+json"
_DOCKER_IMAGE = "application/vnd.docker.distribution.manifest.v2+json"
_OCI_INDEX = "application/vnd.oci.image.index.v1+json"
_OCI_IMAGE = "application/vnd.oci.image.manifest.v1+json"
_ACCEPT = {"Accept": ", ".join([_OCI_INDEX, _DOCKER_LIST, _OCI_IMAGE, _DOCKER_IMAGE])}
_TIMEOUT_SECONDS = (5, 30)


class NotInRegistry(UserError):
    """The registry answered, and it has no such image."""


class RegistryUnreadable(UserError):
    """The registry cannot be reached from here. A cluster's nodes may still pull from it."""


@dataclass(frozen=True)
class Variant:
    """The image for one processor architecture."""

    digest: str
    labels: dict[str, str]


@dataclass(frozen=True)
class Resolved:
    """An image pinned by digest, with its variant for each processor architecture."""

    reference: ImageReference
    variants: dict[str, Variant]


def resolve(reference: ImageReference) -> Resolved:
    repository = _Repository(reference)
    top, manifest = repository.manifest(reference.version)
    variants = {}
    for entry in manifest.get("manifests", [top]):
        # An index also lists attestations, under the system "unknown".
        if entry.get("platform", {}).get("os", "linux") == "linux":
            image = manifest if entry is top else repository.manifest(entry["digest"])[1]
            if "config" not in image:
                raise UserError(f"{reference} is not a container image.")
            config = repository.blob(image["config"]["digest"])
            labels = (config.get("config") or {}).get("Labels") or {}
            variants[config.get("architecture", "")] = Variant(entry["digest"], labels)
    if not variants:
        raise UserError(f"{reference} has no image for Linux.")
    return Resolved(reference.pinned(top["digest"]), variants)


def join_architectures(reference: ImageReference, architectures: list[str]) -> ImageReference:
    """Point the tag at an index of each `<tag>-<architecture>` that has been pushed."""
    repository, entries = _Repository(reference), []
    for architecture in architectures:
        try:
            entry, manifest = repository.manifest(reference.for_architecture(architecture).version)
        except NotInRegistry:
            continue
        platform = {"os": "linux", "architecture": architecture}
        entries += manifest.get("manifests", [entry | {"platform": platform}])
    is_docker = all(entry["mediaType"] == _DOCKER_IMAGE for entry in entries)
    kind = _DOCKER_LIST if is_docker else _OCI_INDEX
    index = json.dumps({"schemaVersion": 2, "mediaType": kind, "manifests": entries}).encode()
    repository.request("PUT", f"manifests/{reference.tag}", {"Content-Type": kind}, index)
    return reference.pinned(_digest(index))


class _Repository:
    def __init__(self, reference: ImageReference) -> None:
        import requests

        self._reference = reference
        host = "registry-1.docker.io" if reference.host == "docker.io" else reference.host
        # As for Docker itself, only a registry on this machine may go without TLS.
        scheme = "http" if host.partition(":")[0] in ("localhost", "127.0.0.1") else "https"
        self._url = f"{scheme}://{host}/v2/{reference.path}"
        self._session = requests.Session()

    def manifest(self, version: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its descriptor and its content. The digest is our own hash of what arrived."""
        response = self.request("GET", f"manifests/{version}", _ACCEPT)
        digest = _digest(response.content)
        if version.startswith("sha256:") and version != digest:
            raise UserError(f"The registry's copy of {self._reference} does not match its digest.")
        kind = response.headers.get("Content-Type", _OCI_IMAGE)
        descriptor = {"mediaType": kind, "digest": digest, "size": len(response.content)}
        return descriptor, self._json(response)

    def blob(self, digest: str) -> dict[str, Any]:
        return self._json(self.request("GET", f"blobs/{digest}", {}))

    def request(self, method: str, path: str, headers: dict[str, str], body: bytes = b"") -> Any:
        import requests

        def send() -> requests.Response:
            url = f"{self._url}/{path}"
            return self._session.request(
                method, url, headers=headers, data=body, timeout=_TIMEOUT_SECONDS
            )

        try:
            if (response := send()).status_code == 401:
                self._log_in(response.headers.get("WWW-Authenticate", ""))
                response = send()
        except requests.RequestException as error:
            raise RegistryUnreadable(
                f"Cannot reach the registry of {self._reference} ({type(error).__name__})."
            ) from error
        if response.status_code == 404:
            raise NotInRegistry(f"The registry has no image {self._reference}.")
        if not response.ok:
            denied = response.status_code in (401, 403)
            advice = f" Check the name, and `docker login {self._reference.host}`." * denied
            raise RegistryUnreadable(
                f"The registry answered {response.status_code} {response.reason} for "
                f"{self._reference}.{advice}"
            )
        return response

    def _log_in(self, challenge: str) -> None:
        import requests

        login = _saved_login(self._reference.host)
        terms = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not challenge.lower().startswith("bearer") or "realm" not in terms:
            self._session.auth = login
            return
        reply = requests.get(terms.pop("realm"), params=terms, auth=login, timeout=_TIMEOUT_SECONDS)
        if reply.ok:
            granted = self._json(reply)
            token = granted.get("token") or granted.get("access_token")
            self._session.headers["Authorization"] = f"Bearer {token}"

    def _json(self, response: Any) -> dict[str, Any]:
        try:
            return dict(response.json())
        except (ValueError, TypeError) as error:
            raise RegistryUnreadable(f"{self._reference.host} is not a registry.") from error


def _saved_login(host: str) -> tuple[str, str] | None:
    """What `docker login` keeps for this host, in its file or through a credential helper."""
    from docker import auth, errors

    try:
        saved = auth.load_config().resolve_authconfig(host) or {}
    except errors.DockerException as error:
        raise RegistryUnreadable(f"Cannot read Docker's login for {host}: {error}") from error
    login = {key.lower(): value for key, value in saved.items()}
    return (login["username"], login["password"]) if login.get("username") else None


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
