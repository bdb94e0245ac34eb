"""Moves test files to and from object stores."""

from recordcache import storage


def upload(folder, url):
    files = [(path.relative_to(folder).as_posix(), path.read_bytes()) for path in folder.rglob("*") if path.is_file()]
    storage.at(url).write_all(url, files)
    return url


def download(url, folder):
    folder.mkdir(parents=True)
    for entry in storage.at(url).list(url):
        if entry.is_folder:
            download(f"{url}/{entry.name}", folder / entry.name)
        else:
            (folder / entry.name).write_bytes(storage.at(url).read(f"{url}/{entry.name}"))
    return folder
