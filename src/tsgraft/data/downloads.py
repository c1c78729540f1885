"""Public data files: found in the data folder, or downloaded into it once."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from tsgraft.core.errors import TsgraftError


def data_folder() -> Path:
    return Path(os.environ.get("TSGRAFT_DATA") or user_data_path("tsgraft")).expanduser()


@dataclass(frozen=True)
class PublicFile:
    base_url: str
    name: str  # its path under both the address and the data folder
    sha256: str

    def fetch(self) -> Path:
        import pooch

        path, url = data_folder() / self.name, self.base_url + self.name
        if path.exists():
            # Checked here because pooch would overwrite a file that the user has changed.
            if pooch.file_hash(str(path)) != self.sha256:
                raise TsgraftError(
                    f"{path} is not the published file: its SHA-256 is not {self.sha256}. Move it away to "
                    f"have it downloaded again, or read it as your own with data=file data.path={path}."
                )
            return path
        try:
            pooch.retrieve(url, self.sha256, path.name, path.parent)
        except (OSError, ValueError) as error:
            raise TsgraftError(
                f"Could not download {url}. Get that file and save it as {path}, or set TSGRAFT_DATA to a "
                f"folder that holds {self.name}. The cause: {error}"
            ) from error
        return path
