"""A copy of a run that can be published, since it lacks the secret behind its inputs."""

import shutil
from dataclasses import replace

from kbctl.runs.store import Run
from kbharness.common.folders import visible_files
from kbharness.errors import UserError


def share(run: Run, copy: Run) -> None:
    """Copies only what kbctl wrote, and leaves out the paths and the cluster of this machine."""
    manifest = run.manifest()
    if copy.folder.resolve().is_relative_to(run.folder.resolve()):
        raise UserError(f"{copy.folder} is in the run itself. Choose another --out.")
    if copy.folder.is_file() or (copy.folder.is_dir() and any(copy.folder.iterdir())):
        raise UserError(f"{copy.folder} is not empty. Choose another --out.")
    folders = (folder for folder in (run.tasks_folder, run.responses_folder) if folder.is_dir())
    paths = [path for folder in folders for path, _ in visible_files(folder)]
    for path in [*paths, run.records_path, run.report_path]:
        if path.is_file():
            target = copy.folder / path.relative_to(run.folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    settings = replace(manifest.settings, secret="", allow_read=())
    copy.save(replace(manifest, settings=settings, placement={}))
