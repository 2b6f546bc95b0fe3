"""The pages of four tiny package registries, and the settings that point a user's package managers at them.

Each has the same two packages, whose one function, `label`, returns the package's name. A project starts out
with `tinybase`, so the user's caches hold something that it needs. The agent adds `tinyextra`.
"""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from proxy import Page

PACKAGES = ["tinybase", "tinyextra"]

PYTHON_INDEX = "https://python-index.test/simple"
PYTHON_FILES = "https://files.wheel-host.test"
NPM = "https://registry.node-packages.test"
CARGO_INDEX = "https://index.rust-packages.test"
CARGO_FILES = "https://static.crate-host.test"
GO_PROXY = "https://proxy.go-modules.test"

# By path in the home folder.
SETTINGS = {
    ".config/pip/pip.conf": f"[global]\nindex-url = {PYTHON_INDEX}\n",
    ".npmrc": f"registry={NPM}/\n",
    ".cargo/config.toml": (
        f'[source.crates-io]\nreplace-with = "mirror"\n\n[source.mirror]\nregistry = "sparse+{CARGO_INDEX}/"\n'
    ),
    ".config/go/env": f"GOPROXY={GO_PROXY}\nGOSUMDB=off\n",
}


def zip_archive(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return buffer.getvalue()


def tar_archive(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def json_page(value: object) -> Page:
    return Page(json.dumps(value).encode(), "application/json")


def python_pages(name: str) -> dict[str, Page]:
    info = f"{name}-1.0.0.dist-info"
    files = {
        f"{name}.py": f"def label():\n    return '{name}'\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    wheel = zip_archive(files)
    file_name = f"{name}-1.0.0-py3-none-any.whl"
    url = f"{PYTHON_FILES}/{file_name}"
    listing = f'<!DOCTYPE html><a href="{url}#sha256={hashlib.sha256(wheel).hexdigest()}">{file_name}</a>'
    return {f"{PYTHON_INDEX}/{name}/": Page(listing.encode(), "text/html"), url: Page(wheel)}


def npm_pages(name: str) -> dict[str, Page]:
    manifest = {"name": name, "version": "1.0.0", "type": "module", "main": "index.js"}
    source = f"export const label = () => '{name}';\n"
    tarball = tar_archive({"package/package.json": json.dumps(manifest), "package/index.js": source})
    url = f"{NPM}/{name}/-/{name}-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    version = {**manifest, "dist": {"tarball": url, "integrity": f"sha512-{digest}"}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {f"{NPM}/{name}": json_page(listing), url: Page(tarball)}


def cargo_pages(name: str) -> dict[str, Page]:
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
    source = f'pub fn label() -> &\'static str {{ "{name}" }}\n'
    crate = tar_archive({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": source})
    checksum = hashlib.sha256(crate).hexdigest()
    entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum, "yanked": False}
    return {
        f"{CARGO_INDEX}/config.json": json_page({"dl": CARGO_FILES}),
        f"{CARGO_INDEX}/{name[:2]}/{name[2:4]}/{name}": json_page(entry),
        f"{CARGO_FILES}/{name}/1.0.0/download": Page(crate),
    }


def go_pages(name: str) -> dict[str, Page]:
    module = f"code.test/{name}"
    manifest = f"module {module}\n\ngo 1.19\n"
    source = f'package {name}\n\nfunc Label() string {{ return "{name}" }}\n'
    archive = zip_archive({f"{module}@v1.0.0/go.mod": manifest, f"{module}@v1.0.0/label.go": source})
    versions = f"{GO_PROXY}/{module}/@v"
    return {
        f"{versions}/list": Page(b"v1.0.0\n"),
        f"{versions}/v1.0.0.info": json_page({"Version": "v1.0.0"}),
        f"{versions}/v1.0.0.mod": Page(manifest.encode()),
        f"{versions}/v1.0.0.zip": Page(archive),
    }


def pages() -> dict[str, Page]:
    """All that the registries serve, by URL."""
    served: dict[str, Page] = {}
    for name in PACKAGES:
        served |= python_pages(name) | npm_pages(name) | cargo_pages(name) | go_pages(name)
    return served
