"""Installs the engines and servers that these tests run.

One that cannot be had leaves its reason, for a skip. In CI it fails the run.
"""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
TOOLS = Path(os.environ.get("RECORDCACHE_TOOLS") or Path.home() / ".cache/recordcache-tools")
FLINK = "1.20.1"


def is_ci():
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def call(*command, **environment):
    subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, env={**os.environ, **environment}
    )


def prism(folder):
    call("go", "install", "github.com/apache/beam/sdks/v2/go/cmd/prism@v2.78.0", GOBIN=str(folder))


def gcs(folder):
    call("go", "install", "github.com/fsouza/fake-gcs-server@v1.56.1", GOBIN=str(folder))


def seaweedfs(folder):
    call("micromamba", "create", "--yes", "--prefix", folder / "env", "--channel", "conda-forge", "seaweedfs")


def flink(folder):
    """The distribution's jars, from its Python package, and Beam's runner as a job server that `java -jar` starts."""
    call(
        sys.executable,
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--no-build-isolation",
        "--dest",
        folder,
        f"apache-flink-libraries=={FLINK}",
    )
    with tarfile.open(next(folder.glob("*.tar.gz"))) as package:
        for member in package:
            if "/deps/lib/" in member.name and member.isfile():
                (folder / "lib").mkdir(exist_ok=True)
                (folder / "lib" / Path(member.name).name).write_bytes(package.extractfile(member).read())
    call(
        "mvn",
        "-B",
        "-q",
        "-f",
        HERE / "flink/pom.xml",
        "dependency:copy-dependencies",
        f"-DoutputDirectory={folder}/beam",
    )
    jars = [jar.relative_to(folder) for part in ("lib", "beam") for jar in sorted((folder / part).glob("*.jar"))]
    manifest = "Manifest-Version: 1.0\nMain-Class: org.apache.beam.runners.flink.FlinkJobServerDriver\n"
    manifest += "Class-Path: " + "\n  ".join(map(str, jars)) + "\n"
    with zipfile.ZipFile(folder / "job-server.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", manifest)


def reason_missing(name):
    """None if it is installed."""
    if (TOOLS / name / "ready").exists():
        return None
    refusal = TOOLS / name / "refusal"
    return refusal.read_text() if refusal.exists() else f"{name} is not installed; run `make test-runners`"


def main():
    installers = (prism, gcs, seaweedfs, flink)
    for install in installers:
        folder = TOOLS / install.__name__
        if reason_missing(folder.name):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                install(folder)
                (folder / "ready").touch()
            except (OSError, subprocess.CalledProcessError) as error:
                output = f"{getattr(error, 'stdout', '')}{getattr(error, 'stderr', '')}"[-500:]
                (folder / "refusal").write_text(f"{folder.name} could not be installed: {error} {output}")
        print(reason_missing(folder.name) or f"{folder.name} is ready", flush=True)
    missing = [install.__name__ for install in installers if reason_missing(install.__name__)]
    if missing and is_ci():
        sys.exit(f"CI needs every engine, but lacks {', '.join(missing)}")


if __name__ == "__main__":
    main()
